"""Finds and changes the tensors in a model's inputs and outputs, however they are nested."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from typing import Any, Callable, Iterator

from .failures import CaseError

IsTensor = Callable[[Any], bool]
# A language model's cache is its state, not its answer.
_CACHE = re.compile(r"past_key_values|cache_params|.*Cache")
_LOSS = re.compile(r"(total_|train_)?loss", re.IGNORECASE)
_MAX_DEPTH = 8


def named_tensors(value: Any, is_tensor: IsTensor) -> list[tuple[str, Any]]:
    """Each with the last key or attribute on the way to it."""
    return [("", value)] if is_tensor(value) else list(_walk(value, is_tensor, "", set(), 0))


def is_called_loss(name: str) -> bool:
    return bool(_LOSS.fullmatch(name))


def _walk(
    value: Any, is_tensor: IsTensor, name: str, seen: set[int], depth: int
) -> Iterator[tuple[str, Any]]:
    if is_tensor(value):
        yield name, value
    elif id(value) not in seen and depth < _MAX_DEPTH:
        for key, item in _items(value):
            if not (_CACHE.fullmatch(key) or _CACHE.fullmatch(type(item).__name__)):
                yield from _walk(item, is_tensor, key or name, seen | {id(value)}, depth + 1)


def _items(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(str(key), item) for key, item in value.items()]
    if isinstance(value, (list, tuple)):
        return list(zip(getattr(value, "_fields", [""] * len(value)), value))
    if callable(value):  # a layer has weights, which are no output
        return []
    if dataclasses.is_dataclass(value):
        return [(item.name, getattr(value, item.name, None)) for item in dataclasses.fields(value)]
    names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
    return [(name, getattr(value, name, None)) for name in names if not name.startswith("__")]


def mapped(value: Any, is_tensor: IsTensor, change: Callable[[Any], Any]) -> Any:
    """A batch with each of its tensors changed."""
    if is_tensor(value):
        return change(value)
    if isinstance(value, Mapping):
        return {key: mapped(item, is_tensor, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [mapped(item, is_tensor, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        changed = {name: mapped(item, is_tensor, change) for name, item in _items(value)}
        return dataclasses.replace(value, **changed)
    return value


def batch_of(given: Any, size: int, is_tensor: IsTensor, is_batch_first: bool = True) -> Any:
    """From a function of the size, or from an example whose rows are repeated or cut."""
    if callable(given):
        batch = given(size)
        shapes = [tensor.shape for _, tensor in named_tensors(batch, is_tensor)]
        # A list may hold the samples one by one, as a detector's does.
        parts = batch.values() if isinstance(batch, Mapping) else batch
        lists = [batch, *(parts if isinstance(batch, (tuple, Mapping)) else ())]
        shapes += [(len(part),) for part in lists if isinstance(part, list)]
        if shapes and not any(size in shape for shape in shapes):
            raise CaseError(
                f"batch({size}) gave nothing of that size, so samples would be miscounted; "
                "use the size that it is given, or set batch_size to the samples in one batch"
            )
        return batch
    tensors = [tensor for _, tensor in named_tensors(given, is_tensor)]
    lengths = {tensor.shape[0] for tensor in tensors if tensor.shape}
    if lengths == {size} if is_batch_first else any(size in t.shape[:2] for t in tensors):
        return given
    is_sparse = any(getattr(tensor, "is_sparse", False) for tensor in tensors)
    if len(lengths) != 1 or is_sparse or not is_batch_first:
        raise CaseError(
            f"the example batch cannot be made into {size} samples by its rows; "
            "give a function that takes the batch size instead"
        )
    rows = [index % min(lengths) for index in range(size)]
    return mapped(given, is_tensor, lambda tensor: tensor[rows] if tensor.shape else tensor)
