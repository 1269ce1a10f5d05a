"""Which devices and cores are taken. Each is one bit, so a clash is one `&`."""

import functools
import operator

from orchestrator.planning.pools import Target
from orchestrator.records.hardware import Node
from orchestrator.spec.job import Isolation


class ResourceTracker:
    def __init__(self, nodes: list[Node], isolation: Isolation) -> None:
        self.busy = 0
        self._isolation = isolation
        self._machines = {node.name: node.machine for node in nodes}
        self._bits: dict[tuple[str, str | int], int] = {}
        self._whole = {
            node.name: self._mask(
                node.name,
                [*(gpu.uuid for gpu in node.gpus), *(c for core in node.cores for c in core)],
            )
            for node in nodes
        }
        self._devices = {
            node.name: self._mask(node.name, [gpu.uuid for gpu in node.gpus])
            or self._whole[node.name]
            for node in nodes
        }

    def with_room(self) -> list[str]:
        """The nodes that have a device free. In a busy cluster they are few."""
        free = ~self.busy
        return [name for name, devices in self._devices.items() if devices & free]

    def claim_of(self, target: Target, is_exclusive: bool) -> int:
        """What no other trial may use while one runs on the target."""
        claim = 0
        for allocation in target:
            alone = is_exclusive or self._isolation == "node" or not allocation.gpus
            claim |= (
                self._whole[allocation.node]
                if alone
                else self._mask(allocation.node, [*allocation.gpus, *allocation.cpus])
            )
        return claim

    def claim_of_nodes(self, names: set[str]) -> int:
        return functools.reduce(operator.or_, (self._whole[name] for name in names), 0)

    def _mask(self, node: str, parts: list[str | int]) -> int:
        mask = 0
        for part in parts:
            mask |= 1 << self._bits.setdefault((self._machines[node], part), len(self._bits))
        return mask
