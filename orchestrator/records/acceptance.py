"""What is found wrong with hardware."""

from typing import Literal

from pydantic import computed_field

from orchestrator.records.base import Record
from orchestrator.records.findings import Finding, Part, finding

Retest = Literal["reproduced", "intermittent", "not reproduced", "not measured again"]


class Straggler(Record):
    """A device, node or link that measured slower than its peers."""

    part: Part
    result: str
    # As a share of its peers' median speed.
    deficit: float
    outcome: Retest
    # What may be the cause.
    findings: list[Finding]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def where(self) -> str:
        return str(self.part)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def causes(self) -> list[str]:
        return [cause.text for cause in self.findings]

    @property
    def is_named(self) -> bool:
        """One that a retest has cleared is not."""
        return self.outcome != "not reproduced"

    def as_fault(self) -> Finding:
        details = "; ".join([*self.causes, self.outcome])
        return finding("straggler", self.part, self.result, deficit=self.deficit, details=details)


class Moment(Record):
    """One interval of a sustained run: the slowest clock and the hottest GPU."""

    seconds: float
    # The first metric, or its reciprocal where lower is better.
    throughput: float
    clock_mhz: float | None
    temperature_c: float | None


class Sustained(Record):
    timeline: list[Moment]
    # The throughput that the rest is held against.
    start: float
    # The last tenth of the time, and the slowest, against the start: -0.1 is 10% slower.
    change: float
    worst: float
    is_fading: bool

    @property
    def rank(self) -> tuple[bool, float]:
        """The worst sorts first."""
        return not self.is_fading, self.worst


class Acceptance(Record):
    passed: bool
    faults: list[Finding]
