"""What `compare` finds: the content of `compare --format json`."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import computed_field

from orchestrator.core.case import DocumentedCase
from orchestrator.records.base import FORMAT, Record
from orchestrator.records.estimate import Estimate, MetricEstimate
from orchestrator.records.finding_words import WORDINGS
from orchestrator.records.findings import Finding, Part
from orchestrator.records.purchase import Offer, Purchase
from orchestrator.records.result import ResultStatus

Verdict = Literal["faster", "slower", "same", "undecided"]
Which = Literal["baseline", "candidate"]


class Cost(Record):
    """Of one case on one side, in the price file's money. None is missing, not free."""

    hardware_per_hour: float
    electricity_per_hour: float | None
    per_million_samples: Estimate | None
    per_million_tokens: Estimate | None
    samples_per_unit: Estimate | None
    # The first metric of as much of this hardware as one unit of money pays for an hour.
    for_the_money: Estimate | None


@dataclass(slots=True)
class CaseSide:
    # The id of its result in the report.
    result: str
    batch_size: int | None
    precision: str | None
    devices: int | None
    host_bound: bool
    # How many different cards, or sets of cards, it ran on.
    targets: int
    # Its first metric.
    metric: MetricEstimate
    # The same as a figure that is higher for better hardware.
    speed: Estimate
    # Of the GPUs alone, where its first metric counts tokens.
    kwh_per_million_tokens: float | None
    cost: Cost | None = None


@dataclass(slots=True)
class CaseComparison:
    case: DocumentedCase
    # Its entry's weight in the baseline's job.
    weight: float
    # Its share of the baseline's time.
    share: float
    baseline: CaseSide
    candidate: CaseSide
    speedup: Estimate
    verdict: Verdict


class Unmatched(Record):
    """A case that one side did not finish. It has no part in the speed-up."""

    result: str
    case: DocumentedCase
    lacking: Which
    # Of the side that lacks it. None if that side has no such case.
    status: ResultStatus | None
    reason: str
    required: bool
    # Whether the other side did finish it.
    other_finished: bool


class Value(Record):
    """Between the two sides' cheapest offers."""

    currency: str
    # Work for the money: the candidate's over the baseline's.
    ratio: Estimate | None
    winner: Which | None
    # The candidate's price, as the file states it, at which the two are equal.
    break_even: float | None


class Comparison(Record):
    baseline: str
    candidate: str
    # The baseline's device time for all of the work, over the candidate's.
    speedup: Estimate | None
    verdict: Verdict
    # About how many more would decide it.
    more_trials: int | None
    # Whether those must be on other cards.
    needs_more_cards: bool
    precisions: list[str]
    # The distinct cards behind each side, or nodes where there are no GPUs.
    cards: tuple[int, int]
    # Sides that did not do all of the work.
    cannot_win: list[Which]
    # By entry: its share of the baseline's time, over the work that both sides did.
    weights: dict[str, float]
    # Whether the candidate's job has other weights, which are not used.
    has_other_weights: bool
    # What else differs between the sides.
    differences: list[str]
    cautions: list[str]
    cases: list[CaseComparison]
    unmatched: list[Unmatched]
    # With prices.
    value: Value | None = None
    sentence: str = ""


class Alarm(Finding):
    """A finding of the gate."""

    candidate: str

    @computed_field  # type: ignore[prop-decorator]
    @property
    def reason(self) -> str:
        return self.text

    @computed_field  # type: ignore[prop-decorator]
    @property
    def remedy(self) -> str | None:
        """Of a doubt: what would decide it."""
        remedy = WORDINGS[self.code].remedy
        return remedy and self._filled(remedy)


def alarm(
    code: str, candidate: str, result: str | None = None, part: Part | None = None, **data: Any
) -> Alarm:
    return Alarm(code=code, candidate=candidate, result=result, part=part, data=data)


class Gate(Record):
    limit: float
    # What is surely slower than the limit, or was not finished.
    alarms: list[Alarm] = []
    # What has not been shown to be within the limit.
    doubts: list[Alarm] = []
    notes: list[Alarm] = []

    def add(self, *findings: Alarm) -> None:
        for item in findings:
            if item.severity == "fault":
                self.alarms.append(item)
            else:
                (self.doubts if item.remedy else self.notes).append(item)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def outcome(self) -> Literal["passed", "failed", "undecided"]:
        if self.alarms:
            return "failed"
        return "undecided" if self.doubts else "passed"


class Comparisons(Record):
    format: int = FORMAT
    # What counts as the same.
    margin: float
    best_batch: bool
    best_way: bool
    max_latency_ms: float | None
    # With prices: the name of the offer to take, if there is one.
    recommendation: str | None = None
    # Cheapest first.
    offers: list[Offer] = []
    purchase: Purchase | None = None
    comparisons: list[Comparison]
    # With `--fail-if-slower`.
    gate: Gate | None = None
