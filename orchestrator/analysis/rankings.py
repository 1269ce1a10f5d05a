"""Ranks results that differ only in API style or hybridize flags against the fastest of them."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.analysis.intervals import ratio
from orchestrator.records.estimate import Estimate
from orchestrator.records.result import Result
from orchestrator.records.sweeps import once_per_sweep


@dataclass(frozen=True)
class Rank:
    result: Result
    # Its time per step over the fastest's.
    slowdown: Estimate


def _style(result: Result) -> tuple[str, ...]:
    return tuple(repr(result.case.params.get(key)) for key in result.workload.keys("style"))


def style_rankings(results: list[Result]) -> list[list[Rank]]:
    groups: dict[object, list[tuple[Result, Estimate]]] = defaultdict(list)
    style = once_per_sweep(_style)
    styled = [result for result in results if style(result) and result.speed]
    if len(set(map(style, styled))) < 2:
        return []
    for result in styled:
        assert result.speed
        where = (result.run, result.hardware, result.node, str(result.gpus))
        work = result.case.key(*result.workload.keys("style"))
        groups[where, result.measure, work].append((result, result.speed))
    rankings = []
    for group in groups.values():
        (first, best), *rest = sorted(group, key=lambda member: -member[1].mean)
        if rest:
            ranks = [Rank(result, ratio(best, speed)) for result, speed in rest]
            rankings.append([Rank(first, Estimate(mean=1)), *ranks])
    return rankings
