"""Works a thing out once for all the sizes of a case, of which a sweep may have thousands."""

from collections.abc import Callable
from typing import TypeVar

from orchestrator.records.run import PlacedCase

Row = TypeVar("Row", bound=PlacedCase)
Value = TypeVar("Value")


def once_per_sweep(function: Callable[[Row], Value]) -> Callable[[Row], Value]:
    """`function` may look only at what `sweep_identity` covers."""
    # Each row is kept, so that its identity stays its own.
    known: dict[object, tuple[Value, Row]] = {}

    def remembering(row: Row) -> Value:
        if (found := known.get(identity := row.sweep_identity())) is None:
            found = known[identity] = function(row), row
        return found[0]

    return remembering
