"""Sorts a cluster's devices into kinds: hardware whose trials may be pooled."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.records.hardware import Gpu, Node


@dataclass(frozen=True)
class Kind:
    name: str
    # Each node that has this kind, with its GPUs of the kind. A CPU kind has none.
    members: list[tuple[Node, list[Gpu]]]


def host(node: Node) -> str:
    count = len(node.cores)
    return f"{node.cpu} ({count} core{'s' * (count != 1)})"


def cpu_kinds(nodes: list[Node]) -> list[Kind]:
    members: dict[str, list[tuple[Node, list[Gpu]]]] = defaultdict(list)
    for node in nodes:
        members[host(node)].append((node, []))
    return [Kind(name, group) for name, group in members.items()]


def gpu_kinds(nodes: list[Node], named_among: list[Node]) -> list[Kind]:
    """A kind has its device's name, and whatever tells it from others of that name.

    A resumed run names kinds among its stored nodes, so that a name keeps its meaning.
    """
    known = {_traits(node, gpu) for node in named_among for gpu in node.gpus}
    found: dict[tuple[str, ...], dict[str, tuple[Node, list[Gpu]]]] = defaultdict(dict)
    for node in nodes:
        for gpu in node.gpus:
            found[_traits(node, gpu)].setdefault(node.name, (node, []))[1].append(gpu)
    kinds = []
    for traits, members in found.items():
        namesakes = [other for other in known if other[0] == traits[0]]
        telling = [
            trait
            for index, trait in enumerate(traits)
            if any(other[index] != trait for other in namesakes)
        ]
        telling = telling if traits in known else list(traits)
        name = f"{traits[0]} [{', '.join(telling)}]" if telling else traits[0]
        kinds.append(Kind(name, list(members.values())))
    return kinds


def _traits(node: Node, gpu: Gpu) -> tuple[str, ...]:
    return (
        gpu.name,
        f"{round(gpu.memory_mib / 1024)} GiB" if gpu.memory_mib else "unknown memory",
        f"{gpu.power_limit_w:g} W" if gpu.power_limit_w else "unknown power limit",
        f"PCIe {gpu.pcie_generation or '?'} x{gpu.pcie_width or '?'}",
        f"{gpu.nvlinks} NVLinks" if gpu.nvlinks else "no NVLink",
        host(node),
    )
