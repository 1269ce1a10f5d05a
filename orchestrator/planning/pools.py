"""Pools: the targets that may stand for one result."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.planning.allocations import cpu_allocation, gpu_allocations
from orchestrator.planning.kinds import Kind
from orchestrator.records.hardware import Allocation, node_label
from orchestrator.spec.job import Placement

Target = tuple[Allocation, ...]
# For a number of nodes: groups of their positions, each with whether it is a spare.
Groups = Iterator[tuple[Sequence[int], bool]]
MAX_NODES_ALL_PAIRED, PARTNERS = 16, 8


@dataclass(eq=False)
class Pool:
    # Each node's allocations.
    allocations: list[list[Allocation]]
    nodes_per_target: int
    # What the result is about, where that is narrower than the kind.
    node: str | None = None
    gpus: list[int] | None = None
    # Whether nothing else may run on its nodes meanwhile.
    is_exclusive: bool = False
    is_spare: bool = False

    @property
    def node_names(self) -> list[str]:
        return [allocations[0].node for allocations in self.allocations]

    def targets(self, without: Collection[str] = ()) -> list[Target]:
        """They do not overlap. Without some nodes, the others are grouped anew."""
        usable, width = (
            [allocations for allocations in self.allocations if allocations[0].node not in without],
            self.nodes_per_target,
        )
        starts = range(0, len(usable) - width + 1, width)
        return [
            target
            for start in starts
            for target in zip(*usable[start : start + width], strict=False)
        ]


def allocations_by_node(kind: Kind, count: int) -> list[list[Allocation]]:
    """Only the nodes that have `count` devices of the kind."""
    return [
        gpu_allocations(node, gpus, count) if gpus else [cpu_allocation(node, count)]
        for node, gpus in kind.members
        if count <= len(gpus or node.cores)
    ]


def _groups(count: int, width: int) -> Groups:
    """The last group reaches back for nodes, so that every node is in one."""
    for start in range(0, count, width):
        yield range(min(start, count - width), min(start + width, count)), False


def many_pairs(count: int) -> Groups:
    """With changing partners, a slow link shows whose it is."""
    reach = count if count <= MAX_NODES_ALL_PAIRED else PARTNERS // 2 + 1
    for pair in sorted(_pairs_apart(count, range(1, reach))):
        yield pair, False


def _pairs_apart(count: int, distances: Iterable[int]) -> set[tuple[int, ...]]:
    """Of positions around a ring."""
    return {
        tuple(sorted((a, (a + distance) % count))) for distance in distances for a in range(count)
    }


def ring_with_spares(count: int) -> Groups:
    """Two partners for each node: a neighbour, and one that is likely behind another switch."""
    half = 2 * math.ceil(count / 4)
    ring = sorted(
        range(count), key=lambda at: (at % half // 2, at >= half, at if at < half else -at)
    )
    regular = {tuple(sorted(pair)) for pair in itertools.pairwise([*ring, ring[0]])}
    distances = {count // 4, count // 3, count // 8 + 1, 3 * count // 8 + 1}
    for pair in sorted(
        regular | _pairs_apart(count, distances if count > PARTNERS else range(1, count))
    ):
        yield pair, pair not in regular


def divide(
    kind: Kind,
    count: int,
    width: int,
    placement: Placement,
    pairing: Callable[[int], Groups] | None,
) -> Iterator[Pool]:
    allocations = allocations_by_node(kind, count)
    if placement == "each_kind":
        yield Pool(allocations, width)
        return
    index = {gpu.uuid: gpu.index for _, gpus in kind.members for gpu in gpus}
    groups = pairing(len(allocations)) if pairing else _groups(len(allocations), width)
    for members, is_spare in groups:
        group = [allocations[member] for member in members]
        name = node_label([allocations[0].node for allocations in group])
        if placement == "each_node":
            yield Pool(group, width, name, is_spare=is_spare)
            continue
        for target in zip(*group, strict=False):
            gpus = [index[uuid] for uuid in target[0].gpus]
            yield Pool(
                [[allocation] for allocation in target],
                width,
                name,
                gpus or None,
                is_spare=is_spare,
            )


def gpu_pairs(kind: Kind) -> Iterator[Pool]:
    """Whatever the placement, since the pairs of one node may be wired differently."""
    for node, gpus in kind.members:
        for pair in itertools.combinations(gpus, 2):
            yield Pool(
                [gpu_allocations(node, list(pair), 2)], 1, node.name, [gpu.index for gpu in pair]
            )
