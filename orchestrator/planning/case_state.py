"""One case's trials: which are in, and how many it still wants."""

from collections import Counter
from dataclasses import dataclass, field

from orchestrator.analysis.intervals import trials_wanted
from orchestrator.planning.pools import Pool
from orchestrator.planning.search_state import SearchState
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Purpose, Status, Trial


@dataclass(eq=False, slots=True)
class CaseState:
    planned: PlannedCase
    pool: Pool
    search: SearchState | None = None
    wanted: int = 0
    retests: int = 0
    opened: bool = False
    closed: bool = False
    # How the trial ended that closed it, if one did.
    failure: Status | None = None
    # The next size up, which waits to hear that this one fits in memory.
    larger: "CaseState | None" = None
    # Trials on each target, by the target's name.
    uses: Counter[str] = field(default_factory=Counter)
    # Ids of trials that the run had before it was resumed.
    stored: set[str] = field(default_factory=set)
    _offered: int = 0
    _ended: int = 0
    # Those that ended at a batch which was then given up.
    _void: int = 0
    _seconds: float = 0.0
    # The first metric, by the trial's number.
    _clean: dict[int, float] = field(default_factory=dict)
    _disturbed: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.want(trials_wanted([], self.planned.measure))

    @property
    def left(self) -> int:
        total = self.wanted + self._void + self.planned.case.profile + self.retests
        is_waiting = self.planned.is_spare and not self.opened
        return 0 if self.closed or is_waiting else max(0, total - self._ended)

    @property
    def usual_seconds(self) -> float | None:
        return self._seconds / self._ended if self._ended else None

    @property
    def values(self) -> list[float]:
        """Those that its result will come from."""
        return [value for _, value in sorted((self._clean or self._disturbed).items())]

    @property
    def speeds(self) -> list[float]:
        return list(map(self.planned.metric.speed, self.values))

    def want(self, count: int) -> None:
        """Raises the number of trials wanted, as far as the job allows."""
        self.wanted = max(self.wanted, min(count, self.planned.measure.max_trials))

    def insist_on(self, count: int) -> None:
        """The same, whatever `max_repeats` says. A fixed count stays as it is."""
        if self.planned.measure.repeats == "auto":
            self.wanted = max(self.wanted, count)

    def trial_id(self, number: int, purpose: Purpose = "timing") -> str:
        endings = {"timing": number + 1, "profile": "profile"}
        return f"{self.planned.id}-{endings.get(purpose, f'{purpose}{number + 1}')}"

    def next_number(self) -> int | None:
        while self._offered < self.wanted + self._void:
            self._offered += 1
            if self.trial_id(self._offered - 1) not in self.stored:
                return self._offered - 1
        return None

    def is_void(self, trial: Trial) -> bool:
        if not (self.search and trial.sizing and trial.purpose == "timing"):
            return False
        return trial.sizing.batch != self.search.batch

    def forget_figures(self) -> None:
        self._void += len(self._clean) + len(self._disturbed)
        self._clean, self._disturbed = {}, {}

    def add(self, trial: Trial) -> bool:
        """Takes a trial's last attempt. Returns whether the case now wants more trials."""
        self._ended += 1
        heat_up = trial.timing and trial.timing.heat_up
        self._seconds += max(0, trial.wall_seconds - (heat_up.seconds if heat_up else 0))
        if self.is_void(trial):
            self._void += 1
            return True
        if trial.status != "ok" and trial.purpose == "timing":
            self.failure, self.closed = self.failure or trial.status, True
        if self.closed or not trial.timing or trial.purpose != "timing":
            return False
        figures = self._disturbed if trial.disturbed else self._clean
        figures[trial.number] = trial.values[self.planned.metric.name]
        taken = len(self._clean) + len(self._disturbed)
        if taken < self.wanted:
            return False
        values = self.values
        self.want(trials_wanted(values, self.planned.measure) + taken - len(values))
        return self.wanted > taken
