"""What the workloads that move a message have in common."""

from typing import TypeVar

from orchestrator.core import values
from orchestrator.core.case import Case
from orchestrator.core.workload import Measured, Params, Workload, param
from orchestrator.core.workload_spec import Label, Metric

BANDWIDTH = Metric(name="bandwidth", unit="GB/s", title="Bandwidth", heading="GB/s")


class MessageParams(Params):
    message_size: values.Bytes | None = param(
        None, "The bytes that one step moves, such as 64 MiB.", "size"
    )


M = TypeVar("M", bound=MessageParams)


class MessageWorkload(Workload[M]):
    """Its work is bytes."""

    metrics: tuple[Metric, ...] = (BANDWIDTH,)
    size_name = "message size"
    # By device.
    default_bytes = {"gpu": 2**30, "cpu": 256 * 2**20}

    def resolve(self, params: M, case: Case) -> M:
        size = params.message_size or self.default_bytes[case.device]
        return params.model_copy(update={"message_size": size})

    def size(self, params: M) -> int | None:
        return params.message_size

    def label(self, params: M, case: Case) -> Label:
        size = params.message_size or 0
        unit, name = next(pair for pair in _UNITS if size >= pair[0] or pair[0] == 1)
        return Label(size=f"{size / unit:,g} {name}")

    def values(self, params: M, case: Case, measured: Measured) -> dict[str, float]:
        return {"bandwidth": measured.rate / 1e9}


_UNITS = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "bytes"))
