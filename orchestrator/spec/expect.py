"""A job's `expect`: what a delivery should have."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter

from orchestrator.core import values


def _with_unit(unit: str) -> Any:
    def strip(value: Any) -> Any:
        return re.sub(rf"\s*({unit})$", "", value, flags=re.I) if isinstance(value, str) else value

    return BeforeValidator(strip)


Gigabytes = Annotated[values.Amount, _with_unit("GB|GiB"), values.NUMBER_OR_TEXT]
Watts = Annotated[values.Amount, _with_unit("W"), values.NUMBER_OR_TEXT]


def _gigabits(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"\s*([\d.]+)\s*(G|[Gg]b(/s|/sec|ps|it/s)?)?\s*", value)):
        raise ValueError("is not a rate in gigabits. Write it like 400 Gb/s, which is 50 GB/s.")
    return match[1]


Gigabits = Annotated[values.Amount, BeforeValidator(_gigabits), values.NUMBER_OR_TEXT]
Level = Literal["full", "quick"]
# Of a `duration`, at the quick level.
QUICK_SECONDS = 120.0


def _count_or_names(value: Any) -> Any:
    return (
        list(map(str, value))
        if isinstance(value, list)
        else TypeAdapter(values.Count).validate_python(value)
    )


class Expect(BaseModel):
    model_config = values.STRICT

    level: Annotated[Level, values.choice(Level)] = Field(
        "full", description="quick: one trial of each case, and two minutes of long load."
    )
    nodes: Annotated[int | list[str], BeforeValidator(_count_or_names)] | None = Field(
        None, description="How many, or their names."
    )
    gpus_per_node: values.CountFromZero | None = None
    name: values.Text | None = Field(None, description="Of each GPU, such as H100 SXM.")
    memory: Gigabytes | None = Field(None, description="Of each GPU, in GB as sold.")
    power_limit: Watts | None = Field(None, description="Of each GPU.")
    pcie_width: values.Count | None = Field(None, description="Of each GPU, under load.")
    pcie_generation: values.Count | None = Field(None, description="Of each GPU, under load.")
    adapters: values.Count | None = Field(None, description="Active RDMA ports on each node.")
    port_rate: Gigabits | None = Field(None, description="Of each of those, in Gb/s.")
    rdma: values.Flag = Field(False, description="Whether each node has an RDMA device.")
    reference: values.Text | None = Field(None, description="A run of this job on good hardware.")
    margin: values.Share = Field(
        0.05, description="Allowed below the reference, and for degradation under load."
    )

    @property
    def needs_rdma(self) -> bool:
        return bool(self.rdma or self.adapters or self.port_rate)

    @property
    def node_count(self) -> int | None:
        return len(self.nodes) if isinstance(self.nodes, list) else self.nodes
