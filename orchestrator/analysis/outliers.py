"""Finds the devices, nodes and links that are slower than their peers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import TypeVar

from orchestrator.analysis.intervals import FALSE_ALARMS, MAD_TO_STDEV, stdev, t_quantile
from orchestrator.records.findings import Part
from orchestrator.records.hardware import nodes_in
from orchestrator.records.kinds import Traits
from orchestrator.records.result import part_of
from orchestrator.records.run import PlacedCase

# Healthy cards of one model differ by about this. A few peers cannot show that they differ less.
USUAL_SPREAD, USUAL_SPREAD_DOF = 0.015, 20
MIN_PEERS_FOR_A_SPREAD = 6

# Those of four GPUs.
MIN_PAIRS_FOR_SYMMETRY = 6
Member = TypeVar("Member", bound=PlacedCase)


@dataclass(frozen=True)
class Outlier:
    part: Part
    # The case that shows it, and those of its peers.
    id: str
    peers: list[str]
    # In logarithms: the peers' median, how far below that it is, and how far it may be.
    usual: float
    gap: float
    allowed: float


@dataclass(frozen=True)
class _Score:
    part: Part
    id: str
    log: float
    error: float


def where(member: PlacedCase) -> str:
    return str(part_of(member))


def peer_groups(
    members: list[Member], kinds: dict[str, Traits], any_pair: bool = False
) -> list[list[Member]]:
    """By the device's name, not its kind: a card with a narrow link is a kind of its own.

    A node's pairs of GPUs may be wired differently, so a pair's peers are on other nodes.
    """
    groups = defaultdict(list)
    for member in members:
        if member.node and member.hardware:
            pair = None if any_pair else str(member.pair)
            device = kinds[member.hardware]["device"]
            groups[device, member.case.key(), member.measure, pair].append(member)
    return [group for group in groups.values() if len(group) > 1]


def outliers(
    members: list[Member], speeds: dict[str, list[float]], kinds: dict[str, Traits]
) -> Iterator[Outlier]:
    measured: list[Member] = [member for member in members if speeds.get(member.id)]
    groups = peer_groups(measured, kinds, any_pair=True)
    scores = {member.id: _score(member, speeds[member.id]) for group in groups for member in group}
    # One-sided, and shared among everything that is tested.
    confidence = 1 - 2 * FALSE_ALARMS / max(2, len(scores))
    for group in groups:
        named = set()
        for outlier in _slow(_best_link_of_each_end(group, scores), confidence):
            named.add(outlier.part)
            yield outlier
        rest = [member for member in group if named.isdisjoint(_ends(member))]
        comparisons = [*peer_groups(rest, kinds), *_slowest_pairs(rest, scores)]
        for peers in comparisons:
            for outlier in _slow([scores[peer.id] for peer in peers], confidence):
                if outlier.part not in named:
                    named.add(outlier.part)
                    yield outlier


def _slowest_pairs(group: list[Member], scores: dict[str, _Score]) -> Iterator[list[Member]]:
    """Each node's slowest two. Wiring is symmetric, so it never leaves just one pair slow."""
    by_node = defaultdict(list)
    for member in group:
        if member.pair:
            by_node[member.node].append(member)
    for pairs in by_node.values():
        if len(pairs) >= MIN_PAIRS_FOR_SYMMETRY:
            yield sorted(pairs, key=lambda member: scores[member.id].log)[:2]


def _score(member: PlacedCase, speeds: list[float]) -> _Score:
    logs, part = list(map(math.log, speeds)), part_of(member)
    assert part
    error = stdev(logs) / math.sqrt(len(logs)) if logs[1:] else 0
    return _Score(part, member.id, fmean(logs), error)


def _ends(member: PlacedCase) -> list[Part]:
    """Of a case that measures the link between two nodes, or two GPUs."""
    nodes = nodes_in(member.node)
    if member.workload.links == "nodes" and len(nodes) == 2:
        return [Part(nodes=(node,), links=True) for node in sorted(nodes)]
    return [Part(nodes=tuple(nodes), gpus=(gpu,), links=True) for gpu in member.pair or ()]


def _best_link_of_each_end(group: list[Member], scores: dict[str, _Score]) -> list[_Score]:
    """A healthy node or GPU is fast with some partner. One with a slow link is slow with all."""
    best: dict[Part, _Score] = {}
    for member in sorted(group, key=lambda member: (scores[member.id].log, member.id)):
        for end in _ends(member):
            best[end] = replace(scores[member.id], part=end)
    return list(best.values())


def _slow(scores: list[_Score], confidence: float) -> Iterator[Outlier]:
    """Against the median and the median deviation, which a few bad ones cannot move."""
    if len(scores) < 2:
        return
    logs, count = sorted(score.log for score in scores), len(scores)
    middle = median(logs)
    seen = 0.0
    if count >= MIN_PEERS_FOR_A_SPREAD:
        seen = MAD_TO_STDEV * median(abs(log - middle) for log in logs)
    noise = median(score.error for score in scores)
    spread = max(seen, math.hypot(USUAL_SPREAD, noise)) * math.sqrt(1 + math.pi / 2 / (count - 1))
    allowed = t_quantile(USUAL_SPREAD_DOF + 0.37 * count, confidence) * spread
    # The median of the others, for any score in the lower half.
    usual = median(logs[1:])
    for score in scores:
        if usual - score.log > allowed:
            peers = [other.id for other in scores if other.id != score.id]
            yield Outlier(score.part, score.id, peers, usual, usual - score.log, allowed)
