"""Holds what the nodes have against the order, and against each other."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from orchestrator.analysis.wiring import fabric_ports, usual, wirings
from orchestrator.core.cards import MEMORY_SHOWN, is_called
from orchestrator.core.pass_marks import Wiring
from orchestrator.core.peaks import nvlinks_of
from orchestrator.records.evidence import UnderLoad
from orchestrator.records.findings import Finding, Part, finding, part
from orchestrator.records.hardware import Gpu, Node
from orchestrator.spec.expect import Expect

_FORMS = {
    "memory": "{:.0f} GB",
    "power limit": "{:.0f} W",
    "PCIe link": "x{:.0f}",
    "PCIe generation": "{:.0f}",
    "NVLink count": "{:.0f}",
}
# Of a card, by the keys of `_FORMS`. One that cannot be known yet is left out.
Traits = dict[str, float | None]


def inventory_findings(
    nodes: list[Node], expect: Expect, loads: dict[str, UnderLoad]
) -> Iterator[Finding]:
    """`loads` has each GPU that finished a trial, by its UUID."""
    names = [node.name for node in nodes]
    if isinstance(expect.nodes, list):
        yield from (finding("node_missing", part(n)) for n in expect.nodes if n not in names)
    elif expect.nodes and len(names) != expect.nodes:
        yield finding("node_count", expected=expect.nodes, count=len(names), names=", ".join(names))

    cards = [(node, gpu, _traits(gpu, loads.get(gpu.uuid))) for node in nodes for gpu in node.gpus]
    seen = defaultdict(list)
    for _, gpu, traits in cards:
        for key, value in traits.items():
            seen[gpu.name, key].append(value or 0)
    common = {key: usual(values) for key, values in seen.items()}
    ordered = Counter(gpu.name for _, gpu, _ in cards if _is_as_named(gpu, expect))
    wiring = wirings(nodes, expect)
    for node, gpu, traits in cards:
        card = part(node.name, gpu.index)
        if not _is_as_named(gpu, expect):
            yield finding("gpu_name", card, name=gpu.name, expected=expect.name)
        elif expect.name and gpu.name != (most := ordered.most_common(1)[0][0]):
            yield finding("gpu_mix", card, name=gpu.name, usual=most)
        for trait, value in traits.items():
            wanted = _wanted(trait, gpu, expect, wiring[node.name])
            for code, data in _trait(trait, value, wanted, common[gpu.name, trait]):
                yield finding(code, card, trait=trait, **data)
        yield from (finding("gpu_defect", card, defect=defect) for defect in gpu.defects)
    up = Counter(
        port.name
        for node in nodes
        for port in node.ports
        if port.is_active and port.gbps >= wiring[node.name].gbps
    )
    usually_up = {name for name, count in up.items() if 2 * count > len(nodes)}
    for node in nodes:
        yield from _node(node, expect, wiring[node.name])
        yield from _ports(node, expect, wiring[node.name], usually_up)


def _is_as_named(gpu: Gpu, expect: Expect) -> bool:
    gibibytes = gpu.memory_mib and gpu.memory_mib / 1024
    return not expect.name or is_called(expect.name, gpu.name, gibibytes)


def _traits(gpu: Gpu, load: UnderLoad | None) -> Traits:
    traits: Traits = {
        "memory": gpu.memory_mib and round(gpu.memory_mib / 1024),
        "power limit": gpu.power_limit_w,
        "NVLink count": gpu.nvlinks,
    }
    if load:  # an idle link tells nothing
        traits["PCIe link"] = load.pcie_width or gpu.pcie_width
        traits["PCIe generation"] = load.pcie_generation or gpu.pcie_generation
    return traits


def _wanted(trait: str, gpu: Gpu, expect: Expect, wiring: Wiring) -> float | None:
    # Only in a whole node: a virtual machine with some of its GPUs may have their links off.
    has_links = gpu.nvlinks is not None and wiring.gpus >= 4
    return {
        "memory": expect.memory,
        "power limit": expect.power_limit,
        "PCIe link": expect.pcie_width,
        "PCIe generation": expect.pcie_generation or gpu.pcie_generation,
        "NVLink count": nvlinks_of(gpu) if has_links else None,
    }[trait]


def _trait(
    trait: str, value: float | None, wanted: float | None, common: float
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Its fault's code and data."""
    form, share = _FORMS[trait].format, MEMORY_SHOWN if trait == "memory" else 1
    if value is None:
        if wanted or common:
            yield "gpu_trait_unknown", {"expected": form(wanted or common)}
    elif wanted and value < share * wanted:
        yield "gpu_trait_low", {"value": form(value), "expected": form(wanted)}
    # Where most fall short of the order, one that does not is no fault.
    elif value != common and common >= share * (wanted or 0):
        yield "gpu_unlike_others", {"value": form(value), "usual": form(common)}


def _node(node: Node, expect: Expect, wiring: Wiring) -> Iterator[Finding]:
    whole = part(node.name)
    if node.gpu_problem:
        yield finding("driver_problem", whole, problem=node.gpu_problem)
    about_gpus = expect.name or expect.memory or expect.power_limit or expect.pcie_width
    if expect.gpus_per_node not in (None, len(node.gpus)) or len(node.gpus) < wiring.gpus:
        yield finding("gpu_count", whole, count=len(node.gpus), expected=wiring.gpus)
    elif about_gpus and not node.gpus:
        yield finding("no_gpu", whole)


def _ports(node: Node, expect: Expect, wiring: Wiring, usually_up: set[str]) -> Iterator[Finding]:
    network, ports = Part(nodes=(node.name,), links=True), fabric_ports(node, expect)
    poor = [port for port in ports if not port.is_active or port.gbps < wiring.gbps]
    count = len(ports) - len(poor)
    # Ports for storage must not make up for one that the other nodes have up.
    as_others = count + sum(port.name in usually_up for port in poor)
    if expect.needs_rdma and not node.rdma_devices:
        yield finding("no_rdma", network)
    elif count < (expected := max(wiring.adapters, as_others, int(bool(expect.port_rate)))):
        states = (f"{p.name} is {f'at {p.gbps:g} Gb/s' if p.is_active else 'down'}" for p in poor)
        which = f" ({', '.join(states)})" if poor else ""
        yield finding(
            "ports_lacking", network, count=count, expected=expected, gbps=wiring.gbps, which=which
        )
