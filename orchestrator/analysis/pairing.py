"""Matches the cases of two sides, and finds what differs between them besides the sides."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import Any, TypeVar

from pydantic_core import to_json

from orchestrator.core.workload_spec import METHODS
from orchestrator.records.kinds import Traits
from orchestrator.records.result import Result

Item = TypeVar("Item")
Pair = tuple[Result, Result]

# Of the keys that all cases have: how one is run, rather than what it computes.
_COMMON_METHODS = ("device", "engine", "image", "python", "requirements", "env", "profile", "sync")
# What may differ, in the order in which it is allowed to.
_ROUNDS = ("nothing", "chosen", "whole node", "folder", "method", "arguments")


def _keys(result: Result) -> dict[str, Any]:
    """All but its size."""
    workload = result.workload
    keys = result.case.model_dump(mode="json", exclude=set(workload.keys("size")))
    keys |= {"sync": result.measure.sync, "measures": result.measures()}
    for key in workload.keys("file"):
        name, folder = _name_and_folder(result.case.path(key))
        keys |= {key: name, "folder": keys.get("folder", "") + folder}
    return keys


@lru_cache(maxsize=1024)
def _name_and_folder(path: str) -> tuple[str, str]:
    return PurePath(path).name, str(PurePath(path).parent)


def way_keys(result: Result) -> list[str]:
    """The keys that say how a case does its work, and not what the work is."""
    workload = result.workload
    keys = [*_COMMON_METHODS, "dtype", *workload.keys(*METHODS)]
    if workload.size_is_batch:
        keys += workload.keys("size")
    if workload.size_is_batch or workload.has_levels:
        keys += ["device_count", "nodes"]
    return keys


def _free_keys(result: Result, rounds: tuple[str, ...], any_batch: bool, any_way: bool) -> set[str]:
    """Those in which its partner may differ, after these rounds."""
    workload = result.workload
    always = ["size", "total"] if any_batch and workload.size_is_batch else []
    # A precision brings the packages that it needs.
    packages = ["requirements"] if "dtype" in result.chosen else []
    by_round = {
        "nothing": always + way_keys(result) if any_way else always,
        "chosen": [*result.chosen, *packages, *(("size", "total") if result.search else ())],
        "whole node": ("device_count", "total") if result.whole_node else (),
        "folder": ("folder",),
        "method": (*_COMMON_METHODS, *workload.keys("source", *METHODS)),
        "arguments": workload.keys("arguments"),
    }
    return {key for name in rounds for key in by_round[name]}


def pair_up(
    baseline: list[Result], candidate: list[Result], any_batch: bool
) -> tuple[list[Pair], list[Result], list[Result]]:
    """The pairs, and what is left on each side."""
    matched = matched_indexes(baseline, candidate, any_batch)
    pairs = [(baseline[ours], candidate[theirs]) for ours, theirs in matched.items()]
    return pairs, *left_over(baseline, candidate, matched)


def left_over(
    ours: list[Item], theirs: list[Item], matched: dict[int, int]
) -> tuple[list[Item], list[Item]]:
    taken = set(matched.values())
    return (
        [item for index, item in enumerate(ours) if index not in matched],
        [item for index, item in enumerate(theirs) if index not in taken],
    )


def matched_indexes(
    baseline: list[Result], candidate: list[Result], any_batch: bool, any_way: bool = False
) -> dict[int, int]:
    """By the index of each of the baseline's results that has a partner, that partner's.

    Equal cases pair first, and then those that differ in what was left to `auto` or `best`.
    Of the rest, two pair if each is the only one on its side to do the
    same work in another way, on a whole node of another size, or with other arguments.
    """
    matched = {}
    sides = [dict(enumerate(results)) for results in (baseline, candidate)]
    for count in range(1, len(_ROUNDS) + 1):
        if not all(sides):
            break
        groups: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        fixed = _fixed_keys(_ROUNDS[:count], any_batch, any_way)
        for number, side in enumerate(sides):
            for index, result in side.items():
                groups[fixed(result)][number].append(index)
        for left, right in groups.values():
            if len(left) == len(right) == 1:
                (ours,), (theirs,) = left, right
                if _is_one_network(baseline[ours], candidate[theirs]):
                    matched[ours] = theirs
                    del sides[0][ours], sides[1][theirs]
    return matched


def _fixed_keys(
    rounds: tuple[str, ...], any_batch: bool, any_way: bool
) -> Callable[[Result], object]:
    """Gives what a result's partner must have too, after these rounds."""
    known: dict[object, tuple[bytes, set[str]]] = {}

    def fixed(result: Result) -> object:
        own = result.sweep_identity(), result.whole_node, not result.search, *result.chosen
        if own not in known:
            free = _free_keys(result, rounds, any_batch, any_way)
            keys = {key: value for key, value in _keys(result).items() if key not in free}
            known[own] = to_json(keys), free
        text, free = known[own]
        size: float | None = result.size
        total = None
        if result.workload.size_is_batch:
            size, total = (size or 0) / (result.case.devices or 1), size
        return text, None if "size" in free else size, None if "total" in free else total

    return fixed


def _is_one_network(a: Result, b: Result) -> bool:
    return None in (a.parameters, b.parameters) or a.parameters == b.parameters


def differences(pairs: list[Pair], kinds: dict[str, Traits], any_way: bool = False) -> list[str]:
    """Each as "what: baseline's against candidate's". A way that a side chose is none."""
    texts: dict[str, None] = {}
    seen = set()
    for a, b in pairs:
        sweeps = a.sweep_identity(), b.sweep_identity()
        is_one_sweep = sweeps[0] == sweeps[1]
        if (both := (is_one_sweep or sweeps, _circumstances(a), _circumstances(b))) in seen:
            continue
        seen.add(both)
        ours, theirs = (({} if is_one_sweep else _keys(r)) | r.conditions for r in (a, b))
        ours["precision"], theirs["precision"] = a.precision, b.precision
        pins = [set(r.conditions.get("requirements", "").split(", ")) for r in (a, b)]
        ours["requirements"] = ", ".join(sorted(pins[0] - pins[1])) or None
        theirs["requirements"] = ", ".join(sorted(pins[1] - pins[0])) or None
        for key in ("device_count", "nodes", "precision", "kvstore") if any_way else ():
            ours[key] = theirs[key] = None
        traits = [kinds.get(result.hardware or "", {}) for result in (a, b)]
        # Between two models of GPU, memory and links are part of what is being compared.
        alike = traits[0].get("device") == traits[1].get("device")
        for key in traits[0].keys() & traits[1].keys():
            if alike or key in ("power limit", "host CPU"):
                ours[key], theirs[key] = traits[0][key], traits[1][key]
        texts |= dict.fromkeys(_unequal(ours, theirs))
    return sorted(texts)


def _circumstances(result: Result) -> object:
    return id(result.conditions), result.precision, result.hardware


def _unequal(ours: dict[str, Any], theirs: dict[str, Any]) -> Iterator[str]:
    def shown(value: Any) -> str:
        return "none" if value is None else value if isinstance(value, str) else json.dumps(value)

    for key in (ours.keys() | theirs.keys()) - {"dtype", "device", "folder"}:
        if ours.get(key) != theirs.get(key):
            yield f"{key}: {shown(ours.get(key))} against {shown(theirs.get(key))}"
