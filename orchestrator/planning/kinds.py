"""Sorts a cluster's devices into kinds: hardware whose trials may be pooled."""

from collections import defaultdict
from collections.abc import Iterator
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


def gpu_kinds(nodes: list[Node], named_among: list[Node], together: bool) -> list[Kind]:
    """A resumed run names kinds among its stored nodes, so that a name keeps its meaning.

    Cards that work `together` may sit in slots of different widths, and are then a mixed kind.
    """
    groups = (
        group for node in named_among for both in (False, True) for group in _groups(node, both)
    )
    known = list({str(traits): traits for traits, _ in groups}.values())
    kinds: dict[str, Kind] = {}
    for node in nodes:
        for traits, gpus in _groups(node, together):
            name = kind_name(traits, known)
            kinds.setdefault(name, Kind(name, traits, [])).members.append((node, gpus))
    return list(kinds.values())


def by_model(kinds: list[Kind]) -> list[Kind]:
    """Joins those whose cards have one name and one size of memory."""
    groups = defaultdict(list)
    for kind in kinds:
        groups[kind.traits["device"], kind.traits["memory"]].append(kind)
    joined = []
    for first, *others in groups.values():
        traits = _joined([kind.traits for kind in (first, *others)])
        members = [member for kind in (first, *others) for member in kind.members]
        members.sort(key=lambda member: member[0].name)
        name = f"{traits['device']} [{traits['memory']}, unlike nodes]"
        joined.append(Kind(name, traits, members) if others else first)
    return joined


def _groups(node: Node, together: bool) -> Iterator[tuple[Traits, list[Gpu]]]:
    groups = defaultdict(list)
    for gpu in node.gpus:
        traits = traits_of(node, gpu)
        groups[(traits["device"], traits["memory"]) if together else str(traits)].append(gpu)
    for gpus in groups.values():
        yield _joined([traits_of(node, gpu) for gpu in gpus]), gpus


def _joined(each: list[Traits]) -> Traits:
    return {
        key: " / ".join(sorted({word for traits in each for word in traits[key].split(" / ")}))
        for key in each[0]
    }
