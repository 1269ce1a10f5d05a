"""Sorts a cluster's devices into kinds: hardware whose trials may be pooled."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.records.hardware import Gpu, Node
from orchestrator.records.kinds import Traits, kind_name, traits_of


@dataclass(frozen=True)
class Kind:
    name: str
    traits: Traits
    # Each node that has this kind, with its GPUs of the kind. A CPU kind has none.
    members: list[tuple[Node, list[Gpu]]]


def cpu_kinds(nodes: list[Node]) -> list[Kind]:
    kinds: dict[str, Kind] = {}
    for node in nodes:
        traits = traits_of(node, None)
        kinds.setdefault(traits["device"], Kind(traits["device"], traits, [])).members.append(
            (node, [])
        )
    return list(kinds.values())


def gpu_kinds(nodes: list[Node], named_among: list[Node]) -> list[Kind]:
    """A resumed run names kinds among its stored nodes, so that a name keeps its meaning."""
    known = {
        str(one): one for node in named_among for one in (traits_of(node, g) for g in node.gpus)
    }
    kinds: dict[str, Kind] = {}
    for node in nodes:
        own = defaultdict(list)
        for gpu in node.gpus:
            own[kind_name(traits_of(node, gpu), known.values())].append(gpu)
        for name, gpus in own.items():
            kinds.setdefault(name, Kind(name, traits_of(node, gpus[0]), [])).members.append(
                (node, gpus)
            )
    return list(kinds.values())
