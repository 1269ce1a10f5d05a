"""What all records have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

# The run folder's format. A change that older releases would misread needs a new number.
FORMAT = 1

Positive = Annotated[float, Field(gt=1e-15, lt=1e15)]
Tally = Annotated[int, Field(gt=0, lt=10**18)]
NotNegative = Annotated[float, Field(ge=0, lt=1e15)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
