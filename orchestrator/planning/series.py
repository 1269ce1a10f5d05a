"""One case's trials: which are in, and how many it still wants."""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator.analysis.intervals import trials_wanted
from orchestrator.planning.pools import Pool
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Purpose, Trial


@dataclass(eq=False)
class Series:
    planned: PlannedCase
    pool: Pool
    wanted: int = 0
    retests: int = 0
    opened: bool = False
    closed: bool = False
    failed: bool = False
    # The next batch size up, which waits to hear that this one fits in memory.
    larger: "Series | None" = None
    # Trials on each target, by its claim.
    uses: Counter[int] = field(default_factory=Counter)
    # Ids of trials that the run had before it was resumed.
    stored: set[str] = field(default_factory=set)
    _offered: int = 0
    _ended: int = 0
    _seconds: float = 0.0
    _values: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.wanted = trials_wanted([], self.planned.measure)

    @property
    def left(self) -> int:
        return (
            0
            if self.closed
            else max(0, self.wanted + self.planned.case.profile + self.retests - self._ended)
        )

    @property
    def usual_seconds(self) -> float | None:
        return self._seconds / self._ended if self._ended else None

    @property
    def values(self) -> list[float]:
        return [value for _, value in sorted(self._values.items())]

    def trial_id(self, number: int, purpose: Purpose = "timing") -> str:
        own = {"timing": number + 1, "profile": "profile", "retest": f"retest{number + 1}"}
        return f"{self.planned.id}-{own[purpose]}"

    def next_number(self) -> int | None:
        while self._offered < self.wanted:
            self._offered += 1
            if self.trial_id(self._offered - 1) not in self.stored:
                return self._offered - 1
        return None

    def add(self, trial: Trial) -> bool:
        """Takes a trial's last attempt. Returns whether the case now wants more trials."""
        self._ended += 1
        self._seconds += trial.wall_seconds
        self.failed |= trial.status != "ok" and trial.purpose == "timing"
        self.closed |= self.failed
        if self.closed or not trial.timing or trial.purpose != "timing":
            return False
        self._values[trial.number] = trial.timing.throughput
        if len(self._values) < self.wanted:
            return False
        self.wanted = trials_wanted(self.values, self.planned.measure)
        return self.wanted > len(self._values)
