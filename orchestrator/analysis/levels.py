"""A server's load levels over its trials, and the level that gives its figure."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import NamedTuple

from orchestrator.analysis.estimates import estimates
from orchestrator.records.evidence import Observation
from orchestrator.records.result import LevelResult
from orchestrator.records.run import PlacedCase
from orchestrator.records.trial import Level

# A lighter load answers sooner, so it is the best if its throughput is within this of the highest.
AS_GOOD = 0.01
# With fewer, all of them could lie below the true p99 more than one time in twenty.
REQUESTS_FOR_P99 = 299


class Levels(NamedTuple):
    levels: list[LevelResult]
    # Each trial at the level that counts. Empty if none keeps the limits.
    trials: list[Observation]


def at_best_level(placed: PlacedCase, trials: list[Observation]) -> Levels:
    """Trials that searched have levels of their own, so there each is taken at its own best."""
    assert placed.load_limits
    by_load: dict[float, list[tuple[Level, Observation]]] = defaultdict(list)
    for trial in trials:
        for level, observation in trial.levels:
            by_load[level.amount].append((level, observation))
    levels = [_pooled(placed, by_load[load]) for load in sorted(by_load)]

    best = [_own_best(placed, trial) for trial in trials]
    if not (placed.load_limits.is_searched and all(best)):
        rates = {
            level.amount: level.metrics[placed.metric.name].mean
            for level in levels
            if level.meets_slo and level.trials == len(trials)
        }
        best = [_lightest_of_best(rates)] * len(trials)
    chosen = [
        observation
        for trial, load in zip(trials, best, strict=True)
        for level, observation in trial.levels
        if level.amount == load
    ]
    if not all(observation.values[placed.metric.name] for observation in chosen):
        return Levels(levels, [])
    marked = [level.model_copy(update={"is_best": level.amount in best}) for level in levels]
    return Levels(marked, chosen)


def why_none(placed: PlacedCase, levels: list[LevelResult]) -> str:
    """By the lightest load."""
    assert placed.load_limits
    first = levels[0]
    causes = ["its queue kept growing"] if first.is_overloaded else []
    for name in first.misses:
        mean, limit = first.metrics[name].mean, placed.load_limits.limits[name]
        if name == "error_share":
            causes.append(f"{mean:.1%} of the requests failed ({first.error})")
        else:
            causes.append(f"{name} is {mean:,.4g} ms against {limit:,g}")
    return f"no load level meets the slo: at {first}, {' and '.join(causes) or first.error}"


def _pooled(placed: PlacedCase, members: list[tuple[Level, Observation]]) -> LevelResult:
    first, metrics = members[0][0], estimates(placed, [trial for _, trial in members])
    return LevelResult(
        concurrency=first.concurrency,
        request_rate=first.request_rate,
        trials=len(members),
        requests=min(level.requests for level, _ in members),
        metrics=metrics,
        misses=_misses(placed, {name: estimate.mean for name, estimate in metrics.items()}),
        is_overloaded=fmean(level.is_overloaded for level, _ in members) >= 0.5,
        error=next((level.error for level, _ in members if level.error), None),
    )


def _misses(placed: PlacedCase, values: Mapping[str, float]) -> list[str]:
    limits = placed.load_limits.limits if placed.load_limits else {}
    return [name for name, limit in limits.items() if round(values.get(name, 0), 9) > limit]


def _own_best(placed: PlacedCase, trial: Observation) -> float | None:
    return _lightest_of_best(
        {
            level.amount: level.values[placed.metric.name]
            for level, _ in trial.levels
            if not (_misses(placed, level.values) or level.is_overloaded)
        }
    )


def _lightest_of_best(rates: dict[float, float]) -> float | None:
    enough = (1 - AS_GOOD) * max(rates.values(), default=0)
    return min((load for load, rate in rates.items() if rate and rate >= enough), default=None)
