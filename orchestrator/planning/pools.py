"""Pools: the targets that may stand for one result."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.planning.kinds import Kind
from orchestrator.planning.seats import cpu_seat, gpu_seats
from orchestrator.records.hardware import Seat, node_label
from orchestrator.spec.job import Placement

Target = tuple[Seat, ...]
MOST_NODES_ALL_PAIRED, PARTNERS = 16, 8


@dataclass(eq=False)
class Pool:
    # Each node's seats.
    seats: list[list[Seat]]
    nodes_per_target: int
    # What the result is about, where that is narrower than the kind.
    node: str | None = None
    gpus: list[int] | None = None

    @property
    def node_names(self) -> list[str]:
        return [own[0].node for own in self.seats]

    def targets(self, without: Collection[str] = ()) -> list[Target]:
        """They do not overlap. Without some nodes, the others are grouped anew."""
        usable, width = (
            [own for own in self.seats if own[0].node not in without],
            self.nodes_per_target,
        )
        starts = range(0, len(usable) - width + 1, width)
        return [
            one for start in starts for one in zip(*usable[start : start + width], strict=False)
        ]


def seats_by_node(kind: Kind, count: int) -> list[list[Seat]]:
    """Only the nodes that have `count` devices of the kind."""
    seats = (
        gpu_seats(node, gpus, count)
        if gpus
        else [cpu_seat(node, count)] * (count <= len(node.cores))
        for node, gpus in kind.members
    )
    return list(filter(None, seats))


def _groups(count: int, width: int) -> Iterator[Sequence[int]]:
    """The last group reaches back for nodes, so that every node is in one."""
    for start in range(0, count, width):
        yield range(min(start, count - width), min(start + width, count))


def _pairs(count: int) -> Iterator[Sequence[int]]:
    """With changing partners, a slow link shows whose it is."""
    for a, b in itertools.combinations(range(count), 2):
        if count <= MOST_NODES_ALL_PAIRED or min(b - a, count - b + a) <= PARTNERS // 2:
            yield a, b


def divide(
    kind: Kind, count: int, width: int, placement: Placement, in_pairs: bool
) -> Iterator[Pool]:
    seats = seats_by_node(kind, count)
    if placement == "each_kind":
        yield Pool(seats, width)
        return
    index = {gpu.uuid: gpu.index for _, gpus in kind.members for gpu in gpus}
    for members in _pairs(len(seats)) if in_pairs else _groups(len(seats), width):
        group = [seats[member] for member in members]
        name = node_label([own[0].node for own in group])
        if placement == "each_node":
            yield Pool(group, width, name)
            continue
        for target in zip(*group, strict=False):
            gpus = [index[uuid] for uuid in target[0].gpus]
            yield Pool([[seat] for seat in target], width, name, gpus or None)
