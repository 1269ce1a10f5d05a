"""Ranks results that differ only in API style or hybridize flags against the fastest of them."""

import math
from collections import defaultdict
from dataclasses import dataclass

from orchestrator.records.result import Estimate, Result

STYLE_KEYS = ("api", "static_alloc", "static_shape")


@dataclass(frozen=True)
class Rank:
    result: Result
    # Its time per step over the fastest's.
    slowdown: Estimate


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Fieller's interval, with each side's own half-width standing for its t times its error."""
    mean = top.mean / bottom.mean
    if top.spread is None or bottom.spread is None or bottom.spread >= 1:
        return Estimate(mean=mean)
    a, b = top.spread**2, bottom.spread**2
    reach = math.sqrt(a + b - a * b)
    return Estimate(
        mean=mean, low=max(0.0, mean * (1 - reach) / (1 - b)), high=mean * (1 + reach) / (1 - b)
    )


def style_rankings(results: list[Result]) -> list[list[Rank]]:
    groups: dict[object, list[tuple[Result, Estimate]]] = defaultdict(list)
    for result in results:
        if result.throughput:
            where = (result.run, result.hardware, result.node, str(result.gpus))
            groups[where, result.measure, result.case.key(*STYLE_KEYS)].append(
                (result, result.throughput)
            )
    rankings = []
    for group in groups.values():
        (first, best), *rest = sorted(group, key=lambda member: -member[1].mean)
        if rest:
            ranks = [Rank(result, ratio(best, speed)) for result, speed in rest]
            rankings.append([Rank(first, Estimate(mean=1)), *ranks])
    return rankings
