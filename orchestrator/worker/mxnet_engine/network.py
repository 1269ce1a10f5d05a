"""Turns any kind of model into one form: an initialised Gluon block, and its graph if any."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.contrib import amp

from ..calls import call_with_inputs, parameters_of
from ..failures import CaseError, explaining_shapes, one_line
from ..nesting import is_called_loss, named_tensors
from ..user_code import Supplied, against_the_target, call_model_function
from ..workloads.network import NetworkRequest
from . import graphs, weights
from .catalog import built_in
from .feeds import float_dtype, input_symbols, random_inputs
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
    notes: list[str]

    @property
    def parameters(self) -> dict[str, Any]:
        """Without layers that the network holds but never runs."""
        return {n: p for n, p in self.block.collect_params().items() if weights.ready(p)}

    def need_weights(self, request: NetworkRequest) -> None:
        if not self.trainable:
            raise CaseError(f"the model has no trainable weights, which {request.mode} needs")


def load_model(request: NetworkRequest) -> Supplied:
    if request.model.endswith(".json"):
        try:
            return Supplied(mx.sym.load(request.model))
        except mx.MXNetError as error:
            name = Path(request.model).name
            raise CaseError(f"{name} is not an exported MXNet graph: {one_line(error)}") from error
    if not request.model_file:
        return Supplied(built_in(request.model, request.classes))
    supplied = call_model_function(request)
    if not isinstance(supplied.model, (gluon.Block, mx.sym.Symbol)):
        name, kind = request.model.rpartition(":")[2], type(supplied.model).__name__
        hint = "; for PyTorch, add engine: torch" if hasattr(supplied.model, "state_dict") else ""
        raise CaseError(f"{name}() returned {kind}, not a Gluon block or a Symbol{hint}")
    if isinstance(supplied.loss, gluon.loss.Loss):
        supplied.loss = against_the_target(supplied.loss)
    return supplied


def initialise(block: Any, request: NetworkRequest, device: Any) -> None:
    for parameter in block.collect_params().values():
        if weights.ready(parameter):
            parameter.reset_ctx(device)
        else:
            initializer = weights.OrchestrateDefault(request.xavier_magnitude)
            parameter.initialize(ctx=device, default_init=initializer, force_reinit=True)


def forward_parameters(block: Any) -> list[inspect.Parameter]:
    """Those for its inputs. A HybridBlock also gets F and its own weights."""
    if type(block).forward is not gluon.HybridBlock.forward:
        return parameters_of(block.forward)
    inputs = parameters_of(block.hybrid_forward)[1:]
    return [item for item in inputs if item.name not in block._reg_params]


def outputs_of(block: Any, inputs: Sequence[Any]) -> list[Output]:
    """Runs it once, and says which outputs are its own loss."""
    mx.random.seed(0)  # the first pass draws the weights: the same ones for any batch size
    named = named_tensors(block(*inputs), graphs.is_array)
    if not named:
        raise CaseError("the model returned no NDArray")
    marks = [is_called_loss(name) for name, _ in named]
    if isinstance(block, gluon.SymbolBlock):
        marks = graphs.own_losses(block._cached_graph[1])
    elif not any(marks) and _has_a_loss_layer(block):
        marks = [
            array.ndim == 1 for _, array in named
        ]  # Gluon's losses have a value for each sample
    return [Output.of(array.asnumpy(), mark) for (_, array), mark in zip(named, marks)]


def _has_a_loss_layer(block: Any) -> bool:
    return isinstance(block, gluon.loss.Loss) or any(
        map(_has_a_loss_layer, block._children.values())
    )


def prepare(model: Any, request: NetworkRequest, device: Any) -> PreparedModel:
    shapes = [(request.device_batches[0], *spec.shape) for spec in request.inputs]
    with explaining_shapes(request, shapes):
        block, names, arrays, notes = as_block(model, request)
    block.hybridize(False)
    initialise(block, request, device)

    def train_once() -> None:
        inputs = random_inputs(request, request.calibration_batch, device)
        mx.random.seed(0)
        with autograd.record():
            outputs = graphs.flatten(block(*inputs))
        # On the CPU, MXNet updates BatchNorm's statistics in the backward pass.
        autograd.backward(outputs)

    with explaining_shapes(request, shapes):
        outputs = {
            size: outputs_of(block, random_inputs(request, size, device))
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
    count = weights.count(block)
    network = PreparedModel(
        block, names, outputs, trainable, count, *_try_tracing(block, names), notes
    )
    _confirm_precision(network, request)
    return network


def as_block(
    model: Any, request: NetworkRequest
) -> tuple[Any, list[str], dict[str, Any], list[str]]:
    """A block in the case's precision, its inputs' names, weights to put in it, and notes."""
    arrays = {}
    if isinstance(model, gluon.SymbolBlock):
        parameters = model.collect_params().items()
        arrays = {name: item.list_data()[0] for name, item in parameters if weights.ready(item)}
        model = model._cached_graph[1]
    if isinstance(model, gluon.Block):
        if request.dtype == "float16":
            model.cast("float16")
        block, notes = _taking_inputs_in_order(model, request)
        return block, [spec.name or "data" for spec in request.inputs], arrays, notes

    symbol = graphs.without_labels(model)
    names = graphs.input_names(symbol, request.inputs)
    dtype = float_dtype(request)
    symbol, states = graphs.with_zero_states(symbol, names, request.inputs, dtype)
    notes = [f"the job gives no input for {', '.join(states)}, so zeros are fed"] if states else []
    if request.dtype == "amp":
        # amp.init() reaches only operators that are called after it.
        symbol = amp.convert_symbol(symbol, data_names=names)
    return gluon.SymbolBlock(symbol, input_symbols(names, request)), names, arrays, notes


def _taking_inputs_in_order(block: Any, request: NetworkRequest) -> tuple[Any, list[str]]:
    """Gluon takes no keywords, so a block that has the inputs' names elsewhere is wrapped."""
    if len(request.inputs) == 1:
        return block, []
    parameters = forward_parameters(block)
    call = call_with_inputs(parameters, {spec.name: i for i, spec in enumerate(request.inputs)})
    rest = parameters[len(call.args) :]
    order = [*call.args, *(call.kwargs.get(item.name) for item in rest if call.kwargs)]
    while order[-1] is None:
        order.pop()
    if order == list(range(len(order))):
        return block, call.notes
    defaults = [item.default for item in parameters]

    def reordered(*inputs: Any) -> list[Any]:
        return [defaults[at] if index is None else inputs[index] for at, index in enumerate(order)]

    if isinstance(block, gluon.HybridBlock):
        wrapper = gluon.nn.HybridLambda(lambda _, *inputs: block(*reordered(*inputs)), block.prefix)
    else:
        wrapper = gluon.nn.Lambda(lambda *inputs: block(*reordered(*inputs)), block.prefix)
    wrapper.register_child(block)
    wrapper._collect_params_with_prefix = block._collect_params_with_prefix
    return wrapper, call.notes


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
        outputs = block(*map(mx.sym.var, names))
        if not _is_plain(outputs):
            return None, f"it returns {type(outputs).__name__}, and not only arrays"
        return mx.sym.Group(graphs.flatten(outputs)), None
    except Exception as error:  # whatever a user's code does with a Symbol
        return None, one_line(error)


def _is_plain(outputs: Any) -> bool:
    if isinstance(outputs, (list, tuple)):
        return all(map(_is_plain, outputs))
    return outputs is None or graphs.is_array(outputs)


def _confirm_precision(network: PreparedModel, request: NetworkRequest) -> None:
    """A model that fixes its own types would be reported in a precision that it does not have."""
    wanted = float_dtype(request)
    for name, parameter in network.parameters.items():
        actual = parameter.data().dtype.__name__
        if name in network.trainable and len(parameter.shape) > 1 and actual != wanted:
            raise CaseError(f"dtype is {request.dtype}, but the model keeps {name} in {actual}")
