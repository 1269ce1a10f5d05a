"""Where batches come from. A batch is one `DeviceBatch` for each device."""

from __future__ import annotations

from typing import Any, NamedTuple

import mxnet as mx

from ..workloads.network import InputSpec, NetworkRequest
from .objective import Output, trained


class DeviceBatch(NamedTuple):
    inputs: list[Any]
    labels: list[Any]


def float_dtype(request: NetworkRequest) -> str:
    return "float16" if request.dtype == "float16" else "float32"


def input_dtype(spec: InputSpec, request: NetworkRequest) -> str:
    return float_dtype(request) if spec.dtype == "float" else spec.dtype


def input_symbols(names: list[str], request: NetworkRequest) -> list[Any]:
    """Typed, because a SymbolBlock's weights take their types from its inputs."""
    return [
        mx.sym.var(name, dtype=input_dtype(spec, request))
        for name, spec in zip(names, request.inputs)
    ]


def random_inputs(request: NetworkRequest, batch: int, device: Any) -> list[Any]:
    def draw(spec: InputSpec) -> Any:
        shape, dtype = (batch, *spec.shape), input_dtype(spec, request)
        if spec.dtype == "float":
            return mx.nd.random.uniform(-1, 1, shape, dtype=dtype, ctx=device)
        return mx.nd.random.randint(0, spec.high, shape, dtype=dtype, ctx=device)

    return [draw(spec) for spec in request.inputs]


def synthetic_batch(
    request: NetworkRequest, outputs: dict[int, list[Output]], devices: list[Any]
) -> list[DeviceBatch]:
    """One random batch that stays on the devices, so that nothing but compute is timed."""
    return [
        DeviceBatch(random_inputs(request, size, device), synthetic_labels(outputs[size], device))
        for size, device in zip(request.device_batches, devices)
    ]


def synthetic_labels(outputs: list[Output], device: Any) -> list[Any]:
    """One array for each output that has an objective."""

    def labels(output: Output) -> Any:
        if not output.classes:
            return mx.nd.random.uniform(0, 1, output.label_shape, ctx=device)
        drawn = mx.nd.random.randint(0, output.classes, output.label_shape, ctx=device)
        return drawn.astype("float32")

    return list(map(labels, trained(outputs).values()))
