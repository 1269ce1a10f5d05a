"""What all records have in common."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# The run folder's format. A change that older releases would misread needs a new number.
FORMAT = 1

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
