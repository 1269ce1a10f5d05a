"""What `compare` finds: the content of `compare --format json`."""

from typing import Literal

from pydantic import computed_field

from orchestrator.records.base import FORMAT, Record
from orchestrator.records.result import Estimate, ResultStatus
from orchestrator.spec.case import Case

Verdict = Literal["faster", "slower", "same", "undecided"]
Which = Literal["baseline", "candidate"]


class Cost(Record):
    """Of one case on one side, in the price file's money. None is missing, not free."""

    hardware_per_hour: float
    electricity_per_hour: float | None
    per_million_samples: Estimate | None
    samples_per_unit: Estimate | None


class CaseSide(Record):
    # The id of its result in the report.
    result: str
    batch_size: int | None
    devices: int | None
    # How many different cards, or sets of cards, it ran on.
    targets: int
    speed: Estimate
    cost: Cost | None = None


class CaseComparison(Record):
    case: Case
    weight: float
    baseline: CaseSide
    candidate: CaseSide
    speedup: Estimate
    verdict: Verdict


class Unmatched(Record):
    """A case that one side did not finish. It has no part in the speed-up."""

    result: str
    case: Case
    lacking: Which
    # Of the side that lacks it. None if that side has no such case.
    status: ResultStatus | None
    reason: str
    required: bool
    # Whether the other side did finish it.
    other_finished: bool


class Value(Record):
    """Throughput for money: the candidate's over the baseline's."""

    currency: str
    ratio: Estimate | None = None
    winner: Which | None = None
    # The candidate's price, as the file states it, at which the two are equal.
    break_even: float | None = None
    price_unit: str | None = None
    other_weights_change_winner: bool | None = None
    missing: list[str]
    assumptions: list[str]


class Comparison(Record):
    baseline: str
    candidate: str
    speedup: Estimate | None
    verdict: Verdict
    # About how many more would decide it, and whether they must be on other cards.
    more_trials: int | None
    needs_more_cards: bool
    precisions: list[str]
    # The distinct cards behind each side, or nodes where there are no GPUs.
    cards: tuple[int, int]
    cannot_win: list[Which]
    differences: list[str]
    cautions: list[str]
    cases: list[CaseComparison]
    unmatched: list[Unmatched]
    value: Value | None = None
    sentence: str = ""


class Alarm(Record):
    candidate: str
    # None where it is not about one case.
    result: str | None = None
    reason: str
    # Of a doubt: what would decide it.
    remedy: str | None = None


class Gate(Record):
    limit: float
    # What is surely slower than the limit, or was not finished.
    alarms: list[Alarm] = []
    # What has not been shown to be within the limit.
    doubts: list[Alarm] = []
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["passed", "failed", "undecided"]:
        if self.alarms:
            return "failed"
        return "undecided" if self.doubts else "passed"


class Comparisons(Record):
    format: int = FORMAT
    margin: float
    best_batch: bool
    max_latency_ms: float | None
    comparisons: list[Comparison]
    gate: Gate | None = None
