"""What the user asks of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from orchestrator.analysis.mix import Mix
from orchestrator.analysis.sides import Side
from orchestrator.analysis.weights import by_entry, job_weights, weighting
from orchestrator.analysis.work import Freedom, Work, entries_of
from orchestrator.errors import InputError
from orchestrator.spec.demand import Demand, Weight
from orchestrator.spec.prices import Prices


@dataclass(frozen=True)
class Question:
    margin: float
    baseline: str | None
    best_batch: bool
    # None is the default: yes with prices, and no without.
    best_way: bool | None
    max_latency_ms: float | None
    fail_if_slower: float | None
    prices: Prices | None
    demand: Demand | None
    weights: dict[str, Weight] = field(default_factory=dict)

    @property
    def freedom(self) -> Freedom:
        if self.best_way or (self.best_way is None and self.prices):
            return "way"
        return "batch" if self.best_batch or self.max_latency_ms is not None else "nothing"

    @property
    def is_about_work(self) -> bool:
        """Whether every side must do every piece of the work."""
        return self.freedom == "way" or self.prices is not None

    @property
    def sets_weights(self) -> bool:
        return bool(self.weights or (self.demand and (self.demand.mix or self.demand.rates)))

    def for_the_gate(self) -> "Question":
        return replace(self, best_way=False, prices=None)


class Weigher:
    """The user's weights and rates, checked once against the entries of all sides."""

    def __init__(self, question: Question, sides: Sequence[Side]) -> None:
        self._question, demand = question, question.demand or Demand()
        results = [result for side in sides for result in side.results]
        if question.weights and (demand.mix or demand.rates):
            raise InputError("--weight contradicts the demand's mix or rates. Keep one.")
        if demand.mix:
            self.weighting = weighting(demand.mix, results, "--demand: mix", is_whole=True)
        else:
            self.weighting = weighting(question.weights, results, "--weight")
        self._devices = demand.replace or 1
        entries = list(job_weights(results)) if demand.rates else []
        self._rates = by_entry(demand.rates, entries, "--demand: rates")
        for result in results if self._rates else ():
            for entry in self._rates.keys() & entries_of(result):
                if not result.metric.higher_is_better:
                    raise InputError(
                        f"--demand: rates: {entry} is measured in {result.metric.unit}, "
                        "which is no rate. Use replace and mix."
                    )

    def mix(self, sides: Sequence[Side], must_have_work: bool = False) -> Mix:
        """The first side is the baseline."""
        work = Work(sides, self._question.freedom, self._question.max_latency_ms)
        mix = Mix(work, self.weighting, self._devices, self._rates)
        asked = {name for name, weight in self.weighting.given.items() if weight.value}
        absent = (asked | {name for name, rate in self._rates.items() if rate}) - set(mix.weights)
        if must_have_work and (absent or not any(mix.shares)):
            raise InputError(
                f"{min(absent, default='The work with a weight')} is no entry of the baseline or "
                f"of any offer. Weigh one of these: {'; '.join(mix.weights)}."
            )
        return mix
