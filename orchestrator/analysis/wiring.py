"""What a node should have: what the job expects, or else what most nodes with its GPUs have."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from orchestrator.core.pass_marks import Wiring
from orchestrator.records.hardware import Node, Port
from orchestrator.spec.expect import Expect


def usual(values: Iterable[float]) -> float:
    """The commonest, and the largest of those. Zero for none."""
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def fabric_ports(node: Node, expect: Expect) -> list[Port]:
    """An Ethernet card may be able to do RDMA with no fabric behind it, so the job must say so."""
    return node.infiniband or [port for port in node.ports if port.is_active and expect.needs_rdma]


def wirings(nodes: list[Node], expect: Expect) -> dict[str, Wiring]:
    """By the node's name."""
    groups = defaultdict(list)
    for node in nodes:
        groups[node.gpus[0].name if node.gpus else None].append(node)
    found: dict[str, Wiring] = {}
    for group in groups.values():
        ports = [fabric_ports(node, expect) for node in group]
        rate = usual(port.gbps for of_node in ports for port in of_node if port.is_active)
        wiring = Wiring(
            gpus=expect.gpus_per_node or int(usual(len(node.gpus) for node in group)),
            adapters=expect.adapters or int(usual(map(len, ports))),
            gbps=expect.port_rate or rate,
        )
        found |= {node.name: wiring for node in group}
    return found
