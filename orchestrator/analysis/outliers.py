"""Finds the devices, nodes and links that are slower than their peers."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean, median

from orchestrator.analysis.blame import blame
from orchestrator.analysis.intervals import stdev
from orchestrator.analysis.peers import (
    MAX_LINK_SPREAD,
    MAX_SPREAD,
    USUAL_SPREAD,
    USUAL_SPREAD_DOF,
    Member,
    Outlier,
    Score,
    peer_groups,
    standard,
)
from orchestrator.analysis.pooling import Benchmark, slow_in_pool
from orchestrator.records.findings import Part
from orchestrator.records.hardware import nodes_in
from orchestrator.records.kinds import Traits
from orchestrator.records.result import part_of
from orchestrator.records.run import PlacedCase

# For a healthy fleet: in single benchmarks, and as much again in their pool.
FALSE_ALARMS = 0.004
# With this many benchmarks on a part, their pool finds a bad fleet, and each may be as noisy as it
# proves to be. It takes more for those of the hardware, since each is alone in what it tests.
MIN_TO_BE_NOISY, MIN_TO_BE_NOISY_FOR_HARDWARE = 3, 8
UNBOUNDED_DOF = 3
# Those of four GPUs.
MIN_PAIRS_FOR_SYMMETRY = 6


def outliers(
    members: list[Member], speeds: dict[str, list[float]], kinds: dict[str, Traits]
) -> Iterator[Outlier]:
    measured: list[Member] = [member for member in members if speeds.get(member.id)]
    groups = peer_groups(measured, kinds, any_pair=True)
    scores = {member.id: _score(member, speeds[member.id]) for group in groups for member in group}
    chance = FALSE_ALARMS / max(2, len(scores))
    own = [group for group in groups if not group[0].workload.links]
    counts = Counter(scores[member.id].part for group in own for member in group)
    pools: dict[tuple[str, int, int], list[Benchmark]] = defaultdict(list)
    single: list[Outlier] = []
    for group in groups:
        first, own_scores = group[0], [scores[member.id] for member in group]
        if first.pair:
            single += _slow_gpu_links(group, scores, kinds, chance)
        elif is_node_pair(first):
            single += _slow_networks(own_scores, chance)
        elif first.workload.links:
            single += _slow(own_scores, MAX_LINK_SPREAD, chance)
        else:
            enough = MIN_TO_BE_NOISY_FOR_HARDWARE if first.workload.has_marks else MIN_TO_BE_NOISY
            most = math.inf if counts[own_scores[0].part] >= enough else MAX_SPREAD
            single += _slow(own_scores, most, chance)
            device = kinds[first.hardware or ""]["device"]
            # Benchmarks of one part of the hardware rise and fall together.
            subject = first.case.mode if first.workload.has_marks else first.id
            shape = len(own_scores[0].part.nodes), len(own_scores[0].part.gpus)
            pools[(device, *shape)].append(Benchmark(own_scores, most, subject))
    in_pool = FALSE_ALARMS / max(2, len(counts))
    pooled = [outlier for pool in pools.values() for outlier in slow_in_pool(pool, in_pool)]
    gaps = {outlier.part: outlier.gap for outlier in pooled}
    yield from pooled
    yield from (outlier for outlier in single if outlier.gap > 2 * gaps.get(outlier.part, 0))


def is_node_pair(member: PlacedCase) -> bool:
    return member.workload.links == "nodes" and len(nodes_in(member.node)) == 2


def _score(member: PlacedCase, speeds: list[float]) -> Score:
    logs, part = list(map(math.log, speeds)), part_of(member)
    assert part
    error = stdev(logs) / math.sqrt(len(logs)) if logs[1:] else 0
    return Score(part, member.id, fmean(logs), error)


def _slow(
    scores: list[Score], most: float, chance: float, doubts_the_best: bool = True
) -> Iterator[Outlier]:
    if len(scores) < 2:
        return
    noise = median(score.error for score in scores)
    peers = standard([score.log for score in scores], math.hypot(most, noise), doubts_the_best)
    # With no bound on the spread, little is known of it beyond what these peers show.
    known_dof = UNBOUNDED_DOF if most == math.inf else USUAL_SPREAD_DOF
    allowed = max(
        peers.allowed(math.hypot(USUAL_SPREAD, noise), chance),
        peers.allowed(peers.seen, chance, known_dof),
    )
    healthy = [score.id for score in scores if peers.usual - score.log <= allowed]
    for score in scores:
        if (gap := peers.usual - score.log) > allowed:
            yield Outlier(score.part, {score.id: peers.usual}, gap, allowed, healthy)


def _slow_networks(scores: list[Score], chance: float) -> Iterator[Outlier]:
    # Each slow node spoils two pairs, so a single pair may be all that is healthy.
    found = _slow(scores, MAX_LINK_SPREAD, chance, doubts_the_best=False)
    slow = {outlier.part.nodes: outlier for outlier in found}
    groups, pairs = blame(slow, (s.part.nodes for s in scores if s.part.nodes not in slow))
    for group in groups:
        own = [outlier for pair, outlier in slow.items() if not group.isdisjoint(pair)]
        yield replace(
            min(own, key=lambda outlier: outlier.gap),
            part=Part(nodes=tuple(sorted(group)), links=True),
            slow_pairs=tuple(outlier.id for outlier in own),
        )
    yield from (replace(slow[pair], slow_pairs=(slow[pair].id,)) for pair in pairs)


def _slow_gpu_links(
    group: list[Member], scores: dict[str, Score], kinds: dict[str, Traits], chance: float
) -> Iterator[Outlier]:
    """A healthy GPU is fast with some partner. One with a slow link is slow with all."""
    best: dict[Part, Score] = {}
    for member in sorted(group, key=lambda member: (scores[member.id].log, member.id)):
        for end in _ends(member):
            best[end] = replace(scores[member.id], part=end)
    named = {item.part: item for item in _slow(list(best.values()), MAX_LINK_SPREAD, chance)}
    rest = [member for member in group if named.keys().isdisjoint(_ends(member))]
    for peers in [*peer_groups(rest, kinds), *_slowest_pairs(rest, scores)]:
        for outlier in _slow([scores[peer.id] for peer in peers], MAX_LINK_SPREAD, chance):
            named.setdefault(outlier.part, outlier)
    return iter(named.values())


def _ends(member: PlacedCase) -> list[Part]:
    return [Part(nodes=(member.node or "",), gpus=(gpu,), links=True) for gpu in member.pair or ()]


def _slowest_pairs(group: list[Member], scores: dict[str, Score]) -> Iterator[list[Member]]:
    """Each node's slowest two. Wiring is symmetric, so it never leaves just one pair slow."""
    by_node = defaultdict(list)
    for member in group:
        by_node[member.node].append(member)
    for pairs in by_node.values():
        if len(pairs) >= MIN_PAIRS_FOR_SYMMETRY:
            yield sorted(pairs, key=lambda member: scores[member.id].log)[:2]
