"""What a figure is held against: its peers, their usual level, and how far they may differ."""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple, TypeVar

from orchestrator.analysis.intervals import MAD_TO_STDEV, t_quantile
from orchestrator.records.findings import Part
from orchestrator.records.kinds import Traits
from orchestrator.records.run import PlacedCase

# Healthy cards of one model differ by about this. A few peers cannot show that they differ less.
USUAL_SPREAD, USUAL_SPREAD_DOF = 0.015, 20
MIN_PEERS_FOR_A_SPREAD = 6
# The most that healthy peers spread in one benchmark, beyond its noise. Cards at their power cap
# differ by 5% and more, and so do routes through a network.
MAX_SPREAD, MAX_LINK_SPREAD = 0.025, 0.05
# The standard is set by those within this many spreads of the best tenth.
BEST_SHARE, HEALTHY_SPREADS = 0.1, 3.5
# The degrees of freedom that a median deviation gives for each peer.
_MAD_EFFICIENCY = 0.37
Member = TypeVar("Member", bound=PlacedCase)


@dataclass(frozen=True)
class Score:
    """A part's mean in one case, and that mean's standard error, in logarithms."""

    part: Part
    id: str
    log: float
    error: float


@dataclass(frozen=True)
class Outlier:
    part: Part
    # In logarithms: the peers' level in each case that shows it, by the id, the worst first; how
    # far below that it is, and how far it may be.
    usual: dict[str, float]
    gap: float
    allowed: float
    # Of the first case.
    peers: list[str]
    # Of a network: all its slow pairs.
    slow_pairs: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        return next(iter(self.usual))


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


class Standard(NamedTuple):
    """Of some peers, in logarithms."""

    usual: float
    # The spread of the healthy ones, or 0 if they are too few to tell.
    seen: float
    size: int

    def allowed(self, spread: float, chance: float, known_dof: float = USUAL_SPREAD_DOF) -> float:
        """How far below the usual level one falls by this chance."""
        with_level = spread * math.sqrt(1 + math.pi / 2 / max(1, self.size - 1))
        return t_quantile(known_dof + _MAD_EFFICIENCY * self.size, 1 - 2 * chance) * with_level


def standard(logs: list[float], most: float, doubts_the_best: bool = True) -> Standard:
    """Healthy peers spread by `most` at most, so a slow majority does not become the norm."""
    ordered, count = sorted(logs), len(logs)
    best = ordered[-1 - max(int(BEST_SHARE * count), doubts_the_best and count > 3)]
    healthy = [log for log in ordered if log >= best - HEALTHY_SPREADS * most]
    middle, seen = median(healthy), 0.0
    if len(healthy) >= MIN_PEERS_FOR_A_SPREAD:
        seen = MAD_TO_STDEV * median(abs(log - middle) for log in healthy)
    # The median of the others, for any in the lower half.
    return Standard(median(healthy[len(healthy) == count :]), min(seen, most), count)
