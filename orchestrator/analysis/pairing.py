"""Matches the cases of two sides, and finds what differs between them besides the sides."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from orchestrator.records.kinds import Traits
from orchestrator.records.result import Result
from orchestrator.spec.case import BATCH_KEYS, STYLE_KEYS

Pair = tuple[Result, Result]

# How a case is run, rather than what it computes.
_HOW = (
    *(*STYLE_KEYS, "device", "engine", "dtype", "kvstore", "image", "env"),
    *("profile", "data_workers", "weights", "data", "memory_layout"),
)


def _keys(result: Result) -> dict[str, Any]:
    keys = result.case.model_dump(mode="json")
    path = PurePath(result.case.model)
    return keys | {"model": path.name, "folder": str(path.parent), "sync": result.measure.sync}


def pair_up(
    baseline: list[Result], candidate: list[Result], any_batch: bool
) -> tuple[list[Pair], list[Result], list[Result]]:
    """The pairs, and what is left on each side.

    Equal cases pair first. Of the rest, two pair if each is the only one on its side to do the
    same work in another way, on a whole node of another size, or with other arguments.
    """
    pairs: list[Pair] = []
    sides = [{one.id: one for one in side} for side in (baseline, candidate)]
    keys = {one.id: _keys(one) for one in (*baseline, *candidate)}
    ignored = {*BATCH_KEYS} if any_batch else set()
    for looser in ((), ("device_count",), ("folder",), (*_HOW, "sync"), ("args",)):
        ignored |= {*looser}
        groups: dict[str, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
        for index, side in enumerate(sides):
            for one in side.values():
                free = ignored - {"device_count"}
                if one.whole_node and "device_count" in ignored:
                    free = ignored | {"global_batch_size"}
                key = json.dumps({k: v for k, v in keys[one.id].items() if k not in free})
                groups[key][index].append(one)
        for left, right in groups.values():
            if len(left) == len(right) == 1 and _is_one_network(left[0], right[0]):
                pairs.append((sides[0].pop(left[0].id), sides[1].pop(right[0].id)))
    return pairs, list(sides[0].values()), list(sides[1].values())


def _is_one_network(a: Result, b: Result) -> bool:
    return None in (a.parameters, b.parameters) or a.parameters == b.parameters


def differences(pairs: list[Pair], kinds: dict[str, Traits]) -> list[str]:
    """Each as "what: baseline's against candidate's"."""
    found: dict[str, None] = {}
    for a, b in pairs:
        ours, theirs = _keys(a) | a.conditions, _keys(b) | b.conditions
        ours["precision"], theirs["precision"] = a.precision, b.precision
        traits = [kinds.get(one.hardware or "", {}) for one in (a, b)]
        # Between two models of GPU, memory and links are part of what is being compared.
        alike = traits[0].get("device") == traits[1].get("device")
        for key in traits[0].keys() & traits[1].keys():
            if alike or key in ("power limit", "host CPU"):
                ours[key], theirs[key] = traits[0][key], traits[1][key]
        found |= dict.fromkeys(_unequal(ours, theirs))
    return sorted(found)


def _unequal(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    def shown(value: Any) -> str:
        return "none" if value is None else value if isinstance(value, str) else json.dumps(value)

    for key in (ours.keys() | theirs.keys()) - {*BATCH_KEYS, "dtype", "device", "folder"}:
        if ours.get(key) != theirs.get(key):
            yield f"{key}: {shown(ours.get(key))} against {shown(theirs.get(key))}"
