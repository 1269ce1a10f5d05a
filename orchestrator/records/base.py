"""What all records have in common."""

from collections.abc import Callable
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

# The run folder's format. A change that older releases would misread needs a new number.
FORMAT = 2

Positive = Annotated[float, Field(gt=1e-15, lt=1e15)]
Tally = Annotated[int, Field(gt=0, lt=10**18)]
NotNegative = Annotated[float, Field(ge=0, lt=1e15)]
# A run folder may come from anyone. Within these bounds, no sum or square of its figures overflows.
Whole = Annotated[int, Field(ge=0, lt=10**18)]
Real = Annotated[float, Field(gt=-1e100, lt=1e100)]
# It becomes part of a file's name.
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,100}$")]


class Record(BaseModel):
    """What a report has for each of its results is a dataclass with slots instead.

    That takes a third of the memory. Pydantic checks and writes it as a part of its record.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


# Checks and writes a dataclass that stands alone.
adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def first_problem(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"{error.args[0]} is missing or unknown"
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
