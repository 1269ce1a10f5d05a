"""Finds the devices, nodes and links that are slower than their peers."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import TypeVar

from orchestrator.analysis.intervals import FALSE_ALARMS, deviation, t_quantile
from orchestrator.records.hardware import gpu_label, nodes_in
from orchestrator.records.kinds import Traits
from orchestrator.records.result import Result
from orchestrator.records.run import PlannedCase

# Healthy cards of one model differ by about this. A few peers cannot show that they differ less.
USUAL_SPREAD, USUAL_SPREAD_DEGREES = 0.015, 20
FEWEST_FOR_A_SPREAD = 6

Member = TypeVar("Member", PlannedCase, Result)


@dataclass(frozen=True)
class Outlier:
    where: str
    # The case that shows it, and those of its peers.
    id: str
    peers: list[str]
    # In logarithms: the peers' median, how far below that it is, and how far it may be.
    usual: float
    gap: float
    allowed: float


@dataclass(frozen=True)
class _Score:
    where: str
    id: str
    log: float
    error: float
    nodes: frozenset[str]


def where(member: Member) -> str:
    return f"{member.node} {gpu_label(member.gpus)}".strip()


def peer_groups(members: list[Member], kinds: dict[str, Traits]) -> list[list[Member]]:
    """By the device's name, not its kind: a card with a narrow link is a kind of its own."""
    groups = defaultdict(list)
    for one in members:
        if one.node and one.hardware:
            groups[kinds[one.hardware]["device"], one.case.key(), one.measure].append(one)
    return [group for group in groups.values() if len(group) > 1]


def outliers(
    members: list[Member], speeds: dict[str, list[float]], kinds: dict[str, Traits]
) -> Iterator[Outlier]:
    measured: list[Member] = [member for member in members if speeds.get(member.id)]
    groups = peer_groups(measured, kinds)
    # One-sided, and shared among everything that is tested.
    confidence = 1 - 2 * FALSE_ALARMS / max(2, sum(map(len, groups)))
    for group in groups:
        scores = {one.id: _score(one, speeds[one.id]) for one in group}
        named: set[str] = set()
        if group[0].case.mode == "all_reduce" and group[0].case.nodes == 2:
            for found in _slow(_best_link_of_each_node(list(scores.values())), confidence):
                named.add(found.where.removesuffix("'s network"))
                yield found
        rest = [score for score in scores.values() if not named & score.nodes]
        yield from _slow(rest, confidence)


def _score(member: Member, speeds: list[float]) -> _Score:
    logs = list(map(math.log, speeds))
    error = deviation(logs) / math.sqrt(len(logs)) if logs[1:] else 0
    return _Score(where(member), member.id, fmean(logs), error, frozenset(nodes_in(member.node)))


def _best_link_of_each_node(scores: list[_Score]) -> list[_Score]:
    """A healthy node is fast with some partner. One with a slow link is slow with all."""
    best: dict[str, _Score] = {}
    for score in sorted(scores, key=lambda one: (one.log, one.id)):
        for node in sorted(score.nodes):
            best[node] = replace(score, where=f"{node}'s network", nodes=frozenset({node}))
    return list(best.values())


def _slow(scores: list[_Score], confidence: float) -> Iterator[Outlier]:
    """Against the median and the median deviation, which a few bad ones cannot move."""
    if len(scores) < 2:
        return
    logs, count = sorted(one.log for one in scores), len(scores)
    middle = median(logs)
    seen = 1.4826 * median(abs(log - middle) for log in logs) * (count >= FEWEST_FOR_A_SPREAD)
    noise = median(one.error for one in scores)
    spread = max(seen, math.hypot(USUAL_SPREAD, noise)) * math.sqrt(1 + math.pi / 2 / (count - 1))
    allowed = t_quantile(USUAL_SPREAD_DEGREES + 0.37 * count, confidence) * spread
    # The median of the others, for any score in the lower half.
    usual = median(logs[1:])
    for one in scores:
        if usual - one.log > allowed:
            peers = [other.id for other in scores if other.id != one.id]
            yield Outlier(one.where, one.id, peers, usual, usual - one.log, allowed)
