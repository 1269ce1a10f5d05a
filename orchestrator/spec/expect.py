"""A job's `expect`: what a delivery should have."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from orchestrator.core import values


def _with_unit(unit: str) -> Any:
    def strip(value: Any) -> Any:
        return re.sub(rf"\s*({unit})$", "", value, flags=re.I) if isinstance(value, str) else value

    return BeforeValidator(strip)


Gigabytes = Annotated[values.Amount, _with_unit("GB|GiB"), values.NUMBER_OR_TEXT]
Watts = Annotated[values.Amount, _with_unit("W"), values.NUMBER_OR_TEXT]


def _count_or_names(value: Any) -> Any:
    return (
        list(map(str, value))
        if isinstance(value, list)
        else TypeAdapter(values.Count).validate_python(value)
    )


class Expect(BaseModel):
    model_config = values.STRICT

    nodes: Annotated[int | list[str], BeforeValidator(_count_or_names)] | None = Field(
        None, description="How many, or their names."
    )
    gpus_per_node: values.CountFromZero | None = None
    name: values.Text | None = Field(None, description="Of each GPU, such as H100 SXM.")
    memory: Gigabytes | None = Field(None, description="Of each GPU, in GB as sold.")
    power_limit: Watts | None = Field(None, description="Of each GPU.")
    pcie_width: values.Count | None = None
    rdma: values.Flag = Field(False, description="Whether each node has an RDMA device.")
    reference: values.Text | None = Field(None, description="A run of this job on good hardware.")
    margin: values.Share = Field(
        0.05, description="Allowed below the reference, and for degradation under load."
    )
