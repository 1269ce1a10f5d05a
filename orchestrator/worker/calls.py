"""Decides which of a batch's parts go to which of a model's parameters."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

from .failures import CaseError

_P = inspect.Parameter
_BY_POSITION = (_P.POSITIONAL_ONLY, _P.POSITIONAL_OR_KEYWORD)


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    notes: list[str]


def parameters_of(forward: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(forward).parameters.values())
    except (TypeError, ValueError):  # it is compiled
        return [_P("inputs", _P.VAR_POSITIONAL)]


def call_with_inputs(parameters: list[inspect.Parameter], inputs: dict[str | None, Any]) -> Call:
    """A job's inputs go by name where `forward` has the name, and the rest in their order."""
    by_name = {
        item.name: item for item in parameters if item.kind in (*_BY_POSITION, _P.KEYWORD_ONLY)
    }
    kinds = {item.kind for item in parameters}
    bound = {name: value for name, value in inputs.items() if name and name in by_name}
    free = [item for item in parameters if item.kind in _BY_POSITION and item.name not in bound]
    extra, notes = [], []
    for name, value in inputs.items():
        if name in by_name:
            continue
        is_needed = bool(free) and free[0].default is _P.empty
        takes_keyword = _P.VAR_KEYWORD in kinds and _P.VAR_POSITIONAL not in kinds
        if name and takes_keyword and not is_needed and (bound or not free):
            bound[name] = value
        elif free:
            if name and not is_needed and len(inputs) > 1:
                notes.append(f"forward has no {name}, so that input went to {free[0].name}")
            bound[free.pop(0).name] = value
        elif _P.VAR_POSITIONAL in kinds:
            extra.append(value)
        else:
            takes = ", ".join(by_name) or "none"
            raise CaseError(f"forward has no place for the input {name or ''}; it takes: {takes}")
    missing = [
        name for name, item in by_name.items() if item.default is _P.empty and name not in bound
    ]
    if missing:
        raise CaseError(
            f"forward also needs {', '.join(missing)}; name each under input, "
            "or have the model's function supply its own batch"
        )
    return _leading_by_position(parameters, bound, extra, notes)


def call_with_batch(parameters: list[inspect.Parameter], batch: Any, has_loss: bool) -> Call:
    """A tuple is arguments and a mapping keywords. With its own loss, it may also hold targets."""
    kinds = {item.kind for item in parameters}
    if isinstance(batch, Mapping):
        names = {item.name for item in parameters}
        if not names & batch.keys() and _P.VAR_KEYWORD not in kinds:
            return Call((batch,), {}, [])
        takes_all = _P.VAR_KEYWORD in kinds or not has_loss
        bound = {name: value for name, value in batch.items() if takes_all or name in names}
        return _leading_by_position(parameters, bound, [], [])
    if not isinstance(batch, tuple):
        return Call((batch,), {}, [])
    needed = sum(item.kind in _BY_POSITION and item.default is _P.empty for item in parameters)
    if not has_loss or len(batch) <= max(1, needed):
        return Call(batch, {}, [])
    unset = [item.name for item in parameters if item.kind in _BY_POSITION][max(1, needed) :]
    note = (
        f"forward does not get {', '.join(unset)}; to pass optional inputs, make the batch a dict"
    )
    return Call(batch[: max(1, needed)], {}, [note] if unset else [])


def _leading_by_position(
    parameters: list[inspect.Parameter], bound: dict[str, Any], extra: list[Any], notes: list[str]
) -> Call:
    """That means the same, and hooks and traced models know only positions."""
    args = []
    for item in parameters:
        if item.kind not in _BY_POSITION or item.name not in bound:
            break
        args.append(bound.pop(item.name))
    return Call((*args, *extra), bound, notes)
