"""Turns any kind of model into one form: an initialised Gluon block, and its graph if any."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.contrib import amp

from ..failures import CaseError, explaining_shapes, one_line
from ..user_code import call_model_function
from ..workloads.network import NetworkRequest
from . import graphs, weights
from .catalog import built_in
from .feeds import input_symbols, random_inputs
from .objective import Output


@dataclass
class PreparedModel:
    block: Any
    input_names: list[str]
    # For each size of a device's batch.
    outputs: dict[int, list[Output]]
    trainable: list[str]
    # Taken before a style for inference turns the gradients off.
    parameter_count: int
    # None for a block that cannot be hybridized, with the reason.
    symbol: Any
    why_no_symbol: str | None

    @property
    def parameters(self) -> dict[str, Any]:
        """Without layers that the network holds but never runs."""
        return {n: p for n, p in self.block.collect_params().items() if weights.ready(p)}

    def need_weights(self, request: NetworkRequest) -> None:
        if not self.trainable:
            raise CaseError(f"the model has no trainable weights, which {request.mode} needs")


def load_model(request: NetworkRequest) -> Any:
    if request.model.endswith(".json"):
        try:
            return mx.sym.load(request.model)
        except mx.MXNetError as error:
            name = Path(request.model).name
            raise CaseError(f"{name} is not an exported MXNet graph: {one_line(error)}") from error
    if not request.model_file:
        return built_in(request.model, request.classes)
    model = call_model_function(request)
    if not isinstance(model, (gluon.Block, mx.sym.Symbol)):
        name = request.model.rpartition(":")[2]
        raise CaseError(f"{name}() returned {type(model).__name__}, not a Gluon block or a Symbol")
    return model


def prepare(model: Any, request: NetworkRequest, device: Any) -> PreparedModel:
    block, names, arrays = as_block(model, request)
    block.hybridize(False)
    for parameter in block.collect_params().values():
        if weights.ready(parameter):
            parameter.reset_ctx(device)
        else:
            initializer = weights.OrchestrateDefault(request.xavier_magnitude)
            parameter.initialize(ctx=device, default_init=initializer, force_reinit=True)

    def run(batch: int) -> list[Any]:
        inputs = random_inputs(request, batch, device)
        mx.random.seed(0)  # the first pass draws the weights: the same ones for any batch size
        outputs = graphs.flatten(block(*inputs))
        if not outputs or not all(isinstance(output, mx.nd.NDArray) for output in outputs):
            raise CaseError("the model must return an NDArray, or a list of them")
        return outputs

    def train_once() -> None:
        with autograd.record():
            outputs = run(request.calibration_batch)
        # On the CPU, MXNet updates BatchNorm's statistics in the backward pass.
        autograd.backward(outputs)

    with explaining_shapes(request, (mx.MXNetError, ValueError)):
        outputs = {
            size: [Output.of(output.asnumpy()) for output in run(size)]
            for size in set(request.device_batches)
        }
    if request.weights:
        arrays = weights.read_weights(request.weights)
    if arrays:
        weights.assign(block, arrays, _new_head(block, request))
    weights.calibrate(block, train_once)

    if request.dtype == "amp":
        amp.init()
    trainable = [
        name
        for name, parameter in block.collect_params().items()
        if parameter.grad_req != "null" and weights.ready(parameter)
    ]
    used = filter(weights.ready, block.collect_params().values())
    count = sum(math.prod(parameter.shape) for parameter in filter(weights.is_counted, used))
    network = PreparedModel(block, names, outputs, trainable, count, *_try_tracing(block, names))
    _confirm_precision(network, request)
    return network


def as_block(model: Any, request: NetworkRequest) -> tuple[Any, list[str], dict[str, Any]]:
    """A block in the case's precision, its inputs' names, and weights still to be put in it."""
    arrays = {}
    if isinstance(model, gluon.SymbolBlock):
        parameters = model.collect_params().items()
        arrays = {name: item.list_data()[0] for name, item in parameters if weights.ready(item)}
        model = model._cached_graph[1]
    if isinstance(model, gluon.Block):
        if request.dtype == "float16":
            model.cast("float16")
        return model, [spec.name or "data" for spec in request.inputs], arrays

    symbol = graphs.without_labels(model)
    names = graphs.input_names(symbol, request.inputs)
    if request.dtype == "amp":
        # amp.init() reaches only operators that are called after it.
        symbol = amp.convert_symbol(symbol, data_names=names)
    return gluon.SymbolBlock(symbol, input_symbols(names, request)), names, arrays


def _new_head(block: Any, request: NetworkRequest) -> set[str]:
    """With `classes`, the last layer need not match pretrained weights."""
    if not request.classes:
        return set()
    last = list(block.collect_params())[-1].rpartition("_")[0]
    return {f"{last}_weight", f"{last}_bias"}


def _try_tracing(block: Any, names: list[str]) -> tuple[Any, str | None]:
    if not isinstance(block, gluon.HybridBlock):
        return None, "it is not a HybridBlock"
    try:
        return graphs.trace(block, names), None
    except Exception as error:  # whatever a user's code does with a Symbol
        return None, one_line(error)


def _confirm_precision(network: PreparedModel, request: NetworkRequest) -> None:
    """A model that fixes its own types would be reported in a precision that it does not have."""
    wanted = "float16" if request.dtype == "float16" else "float32"
    for name, parameter in network.parameters.items():
        actual = parameter.data().dtype.__name__
        if name in network.trainable and len(parameter.shape) > 1 and actual != wanted:
            raise CaseError(f"dtype is {request.dtype}, but the model keeps {name} in {actual}")
