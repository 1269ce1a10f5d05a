"""Ranks results that differ only in API style or hybridize flags against the fastest of them."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.analysis.intervals import ratio
from orchestrator.records.estimate import Estimate
from orchestrator.records.result import Result


@dataclass(frozen=True)
class Rank:
    result: Result
    # Its time per step over the fastest's.
    slowdown: Estimate


def style_rankings(results: list[Result]) -> list[list[Rank]]:
    groups: dict[object, list[tuple[Result, Estimate]]] = defaultdict(list)
    for result in results:
        if result.speed and (styles := result.workload.keys("style")):
            where = (result.run, result.hardware, result.node, str(result.gpus))
            groups[where, result.measure, result.case.key(*styles)].append((result, result.speed))
    rankings = []
    for group in groups.values():
        (first, best), *rest = sorted(group, key=lambda member: -member[1].mean)
        if rest:
            ranks = [Rank(result, ratio(best, speed)) for result, speed in rest]
            rankings.append([Rank(first, Estimate(mean=1)), *ranks])
    return rankings
