"""Finds the parts that are a little slow in all their benchmarks, where no single one shows it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median, median_low

from orchestrator.analysis.intervals import MAD_TO_STDEV
from orchestrator.analysis.peers import (
    MAX_SPREAD,
    MIN_PEERS_FOR_A_SPREAD,
    USUAL_SPREAD,
    Outlier,
    Score,
    standard,
)
from orchestrator.records.findings import Part

# The least spread of one benchmark, and what healthy cards differ by in all of them alike.
MIN_SPREAD, COMMON_SPREAD = 0.005, 0.003
# Real cards agree within 0.4% over many benchmarks. No smaller shortfall than this is named.
MIN_GAP = 0.0175


class Benchmark:
    def __init__(self, scores: list[Score], most: float, subject: str) -> None:
        noise = median(score.error for score in scores)
        peers = standard([score.log for score in scores], math.hypot(most, noise))
        self.subject, self.usual = subject, peers.usual
        self.spread = max(peers.seen or USUAL_SPREAD, noise, MIN_SPREAD)
        self.ids = {score.part: score.id for score in scores}
        self.gaps = {score.part: peers.usual - score.log for score in scores}


def slow_in_pool(benchmarks: list[Benchmark], chance: float) -> Iterator[Outlier]:
    """By a mean in which a precise benchmark counts for more. Most of them must also show it."""
    of_part: dict[Part, list[Benchmark]] = defaultdict(list)
    for benchmark in benchmarks:
        for part in benchmark.gaps:
            of_part[part].append(benchmark)
    of_part = {part: own for part, own in of_part.items() if own[1:]}
    if len(of_part) < 2:
        return
    weights = {benchmark: _own_spread(benchmark, of_part) ** -2 for benchmark in benchmarks}
    totals = {part: sum(weights[item] for item in own) for part, own in of_part.items()}
    gaps = {
        part: sum(weights[item] * item.gaps[part] for item in own) / totals[part]
        for part, own in of_part.items()
    }
    spreads = {part: math.hypot(COMMON_SPREAD, total**-0.5) for part, total in totals.items()}
    subjects = len({benchmark.subject for benchmark in benchmarks})
    most = max(math.hypot(COMMON_SPREAD, MAX_SPREAD / subjects), median(spreads.values()))
    peers = standard([-gap for gap in gaps.values()], most)
    for_one_spread = peers.allowed(1, chance)
    for part, own in of_part.items():
        allowed = max(MIN_GAP, for_one_spread * max(spreads[part], peers.seen))
        gap, middle = gaps[part] + peers.usual, median_low(item.gaps[part] for item in own)
        if gap > allowed and middle + peers.usual > allowed / 2:
            own = sorted(own, key=lambda item: -item.gaps[part] * math.sqrt(weights[item]))
            usual = {item.ids[part]: item.usual + peers.usual for item in own}
            yield Outlier(part, usual, gap, allowed, list(own[0].ids.values()))


def _own_spread(benchmark: Benchmark, of_part: dict[Part, list[Benchmark]]) -> float:
    """Without what parts differ by in the others too, since that is what is looked for."""
    left = [
        abs(gap - median(other.gaps[part] for other in of_part[part] if other is not benchmark))
        for part, gap in benchmark.gaps.items()
        if part in of_part
    ]
    if len(left) < MIN_PEERS_FOR_A_SPREAD:
        return benchmark.spread
    return min(benchmark.spread, max(MIN_SPREAD, MAD_TO_STDEV * median(left)))
