"""For work on a hundred thousand results, where Python's cost for each object is what counts."""

import contextlib
import gc
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NoReturn, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)
Value = TypeVar("Value")
_set = object.__setattr__


def _refuse(*_: object) -> NoReturn:
    raise TypeError("a record's parts are shared and read-only; change a copy")


class _EmptyList(list[Any]):
    append = extend = insert = __iadd__ = __setitem__ = _refuse


class _EmptyDict(dict[str, Any]):
    update = setdefault = __ior__ = __setitem__ = _refuse  # type: ignore[assignment]


# For all frozen records to share.
NONE: list[Any] = _EmptyList()
NOTHING: dict[str, Any] = _EmptyDict()


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Records have no cycles, and the collector would walk all of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def _blank(kind: type[BaseModel]) -> tuple[dict[str, Any], set[str]]:
    fields = kind.model_fields
    defaults = {
        name: None if field.is_required() else field.default for name, field in fields.items()
    }
    for name, default in defaults.items():
        if default in ([], {}):
            defaults[name] = NONE if default == [] else NOTHING
    return defaults, set(fields)


def unchecked(kind: type[Model], fields: dict[str, Any]) -> Model:
    """A frozen record of values that we worked out from checked ones.

    Nothing is validated or copied. Its defaults and its set of given fields are those of all
    such records, which saves most of its size.
    """
    defaults, names = _blank(kind)
    record = object.__new__(kind)
    _set(record, "__dict__", defaults | fields)
    _set(record, "__pydantic_fields_set__", names)
    _set(record, "__pydantic_extra__", None)
    _set(record, "__pydantic_private__", None)
    return record


def changed(record: Model, **fields: Any) -> Model:
    """A copy, made in the same way."""
    return unchecked(type(record), vars(record) | fields)


class Shared:
    """Keeps one of all equal values. A run's cases and results repeat most of theirs."""

    def __init__(self) -> None:
        self._kept: dict[object, Any] = {}

    def __call__(self, value: Value) -> Value:
        kept: Value = self._kept.setdefault(repr(value), value)
        return kept

    def made(self, make: Callable[[Any], Value], source: Any) -> Value:
        """`make` is called once for equal sources."""
        if (key := (make, repr(source))) not in self._kept:
            self._kept[key] = make(source)
        kept: Value = self._kept[key]
        return kept
