"""For work on a hundred thousand results, where Python's cost for each object is what counts."""

import contextlib
import gc
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")
_MANY_OBJECTS = 200_000


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Records have no cycles, and the collector would walk all of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled and gc.get_count()[0] > _MANY_OBJECTS:
            # This makes them old. As young ones they would still be walked twice.
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


def unchecked(kind: type[Model], fields: dict[str, Any]) -> Model:
    """A model of values that are checked already, one for each field.

    `model_construct` takes ten times as long.
    """
    model = object.__new__(kind)
    blank = {"__pydantic_extra__": None, "__pydantic_private__": None}
    model.__setstate__({"__dict__": fields, "__pydantic_fields_set__": set(), **blank})
    return model


class Shared:
    """Keeps one of all equal values. A run's cases and results repeat most of theirs."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    def __call__(self, value: Value, key: Hashable = None) -> Value:
        """A `key` is quicker than the value's text."""
        kept: Value = self._kept.setdefault(key or repr(value), value)
        return kept
