"""Which devices and cores are taken. Each is one bit of its machine's mask."""

from collections import defaultdict
from collections.abc import Iterable

from orchestrator.planning.pools import Target
from orchestrator.records.hardware import Node
from orchestrator.spec.job import Isolation

# What no other trial may use while one runs: a mask for each of its machines.
Claim = tuple[tuple[str, int], ...]


class Taken(dict[str, int]):
    """A mask by machine. One that it lacks is as in `below`."""

    def __init__(self, below: "Taken | None" = None) -> None:
        self._below = below

    def __missing__(self, machine: str) -> int:
        return 0 if self._below is None else self._below[machine]

    def add(self, claim: Claim) -> None:
        for machine, mask in claim:
            self[machine] |= mask

    def remove(self, claim: Claim) -> None:
        for machine, mask in claim:
            self[machine] &= ~mask

    def clashes(self, claim: Claim) -> int:
        """How many of its devices and cores are taken."""
        count = 0
        for machine, mask in claim:
            count += (self[machine] & mask).bit_count()
        return count


class ResourceTracker:
    def __init__(self, nodes: list[Node], isolation: Isolation) -> None:
        self.busy = Taken()
        self._isolation = isolation
        self._machines = {node.name: node.machine for node in nodes}
        self._positions = {node.name: position for position, node in enumerate(nodes)}
        self._nodes_of: dict[str, list[str]] = defaultdict(list)
        self._bits: dict[str, dict[str | int, int]] = defaultdict(dict)
        self._whole, self._devices = {}, {}
        for node in nodes:
            gpus = self._mask(node.name, [gpu.uuid for gpu in node.gpus])
            cpus = self._mask(node.name, [cpu for core in node.cores for cpu in core])
            self._whole[node.name], self._devices[node.name] = gpus | cpus, gpus or cpus
            self._nodes_of[node.machine].append(node.name)
        # The nodes that have a device free. In a busy cluster they are few.
        self.with_room = set(self._machines)

    def take(self, claim: Claim) -> None:
        self.busy.add(claim)
        self.with_room -= {n for n in self.nodes_under(claim) if not self.has_room(n, self.busy)}

    def give_back(self, claim: Claim) -> None:
        self.busy.remove(claim)
        self.with_room |= {n for n in self.nodes_under(claim) if self.has_room(n, self.busy)}

    def nodes_under(self, claim: Claim) -> list[str]:
        """With others on the same machines, which share their cores."""
        return [name for machine, _ in claim for name in self._nodes_of[machine]]

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._positions.__getitem__)

    def has_room(self, name: str, taken: Taken) -> bool:
        return bool(self._devices[name] & ~taken[self._machines[name]])

    def claim_of(self, target: Target, is_exclusive: bool) -> Claim:
        masks = Taken()
        for allocation in target:
            node = allocation.node
            if is_exclusive or self._isolation == "node" or not allocation.gpus:
                masks[self._machines[node]] |= self._whole[node]
            else:
                masks[self._machines[node]] |= self._mask(
                    node, [*allocation.gpus, *allocation.cpus]
                )
        return tuple(masks.items())

    def claim_of_nodes(self, names: Iterable[str]) -> Claim:
        return tuple((self._machines[name], self._whole[name]) for name in names)

    def _mask(self, node: str, parts: list[str | int]) -> int:
        mask, bits = 0, self._bits[self._machines[node]]
        for part in parts:
            mask |= 1 << bits.setdefault(part, len(bits))
        return mask
