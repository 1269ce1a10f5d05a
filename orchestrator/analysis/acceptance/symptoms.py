"""One thing that is wrong, before it is joined with others of the same cause."""

from typing import NamedTuple

from orchestrator.records.findings import Finding, Part

# The order in which they lead a fault. Those of no list come second.
WRONG = ("wrong_result", "wrong_before")
FAILURES = ("no_figure", "attempt_failed", "profile_failed", "trials_missing", "untested")
SLOWNESS = (
    "straggler",
    "below_mark",
    "below_limit",
    "above_limit",
    "lags_under_load",
    "degradation",
    "gpu_throttled",
)
# A card with only these may work as well as any other.
HARMLESS = ("gpu_defect", "gpu_trait_unknown", "untested", "other_network")
# Waiting for a slow part may cost more than that part lacks: this many times, and this much more.
KNOCK_ON_FACTOR, KNOCK_ON_SHARE = 2, 0.1


class Symptom(NamedTuple):
    finding: Finding
    # The job's entries that show it.
    entries: tuple[str, ...] = ()
    shortfall: float | None = None
    # Whether it is slowness that other work may have caused.
    is_disturbed: bool = False

    @property
    def code(self) -> str:
        return self.finding.code

    @property
    def part(self) -> Part | None:
        return self.finding.part

    def on(self, part: Part) -> "Symptom":
        return self._replace(finding=self.finding.model_copy(update={"part": part}))

    @property
    def rank(self) -> tuple[int, float]:
        """The one that says most about the cause sorts first."""
        if self.code in WRONG:
            return -2, 0
        order = (*FAILURES[:-1], *SLOWNESS, FAILURES[-1])
        return order.index(self.code) if self.code in order else -1, -(self.shortfall or 0)

    @property
    def sort(self) -> str:
        """Equal where several parts may have one cause."""
        if self.code in SLOWNESS and self.code != "degradation":
            return "slowness"
        if self.code in FAILURES:
            return "failure"
        keys = ("trait", "defect", "counter", "xid")
        return f"{self.code} {[self.finding.data.get(key) for key in keys]}"

    def explains(self, other: "Symptom") -> bool:
        """Whether it accounts for one of work that its part shared in."""
        if self.code in HARMLESS:
            return False
        if self.shortfall is None:
            return True
        most = KNOCK_ON_FACTOR * self.shortfall + KNOCK_ON_SHARE
        return other.shortfall is not None and other.shortfall <= most
