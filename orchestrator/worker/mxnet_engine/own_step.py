"""A Gluon block whose function supplies its own batch, loss, optimizer or step."""

from __future__ import annotations

from typing import Any

import mxnet as mx
from mxnet import autograd, gluon

from ..calls import call_with_batch
from ..failures import CaseError, ImpossibleCaseError, explaining_shapes
from ..nesting import batch_of, mapped
from ..stepped import Stepped
from ..user_code import Supplied
from ..workloads.network import NetworkRequest
from . import devices, graphs, objective, weights
from .feeds import random_inputs, synthetic_labels
from .network import forward_parameters, initialise, outputs_of
from .styles import make_optimizer


class OwnStep(Stepped):
    def __init__(self, request: NetworkRequest, supplied: Supplied) -> None:
        _check_possible(request, supplied)
        self._request, self._supplied, self._block = request, supplied, supplied.model
        self.work, self.waits_each_step = request.global_batch_size, not request.has_optimizer
        (self._device,) = devices.contexts(request)
        initialise(self._block, request, self._device)
        size = request.global_batch_size
        if supplied.batch is None:
            self._inputs = tuple(random_inputs(request, size, self._device))
            self._batch = self._inputs if self._inputs[1:] else self._inputs[0]
        else:
            batch = batch_of(supplied.batch, size, graphs.is_array)
            self._batch = mapped(
                batch, graphs.is_array, lambda part: part.as_in_context(self._device)
            )
            call = call_with_batch(
                forward_parameters(self._block), self._batch, bool(supplied.loss)
            )
            self._inputs = (*call.args, *call.kwargs.values())
        self._outputs: list[objective.Output] = []
        if not supplied.step:
            with explaining_shapes(request, self._input_shapes):
                self._outputs = outputs_of(self._block, self._inputs)
        self._labels = synthetic_labels(self._outputs, self._device)
        if request.weights:
            weights.assign(self._block, weights.read_weights(request.weights), set())
        if request.api == "hybrid":
            self._block.hybridize(
                static_alloc=request.static_alloc, static_shape=request.static_shape
            )
        self._trainer = self._make_trainer() if request.has_optimizer else None
        self._last: Any = None

    @property
    def _input_shapes(self) -> list[Any]:
        return [array.shape for array in graphs.flatten(self._batch)]

    def _make_trainer(self) -> Any:
        own, parameters = self._supplied.optimizer, self._block.collect_params()
        own = own(parameters) if callable(own) else own
        if isinstance(own, gluon.Trainer):
            return own
        return gluon.Trainer(parameters, own or make_optimizer(self._request))

    def step(self) -> None:
        if self._supplied.step:
            self._last = self._supplied.step(self._block, self._batch, self._trainer)
        elif not self._request.has_backward:
            self._last = self._block(*self._inputs)
        else:
            with autograd.record():
                self._last = self._loss_of(self._block(*self._inputs))
            self._last.backward()
            if self._trainer:
                # Our own optimizer divides by the batch size already.
                self._trainer.step(self.work if self._supplied.optimizer else 1, True)

    def _loss_of(self, outputs: Any) -> Any:
        if self._supplied.loss:
            return self._supplied.loss(outputs, self._batch)
        return objective.loss(mx.nd, self._outputs, graphs.flatten(outputs), self._labels, False)

    def synchronize(self) -> None:
        mx.nd.waitall()

    def verify(self) -> None:
        objective.check_finite(graphs.flatten(self._last), self._request)

    def peak_memory_mib(self) -> float | None:
        return devices.peak_memory_mib([self._device])

    def describe(self) -> dict[str, Any]:
        return {
            "api": self._request.api or "imperative",
            "parameters": weights.count(self._block),
            "precision": self._request.dtype,
            "input_shapes": self._input_shapes,
            "output_shapes": [output.shape for output in self._outputs] or None,
            "versions": devices.versions(),
            "notes": self._supplied.notes(self._request),
        }


def _check_possible(request: NetworkRequest, supplied: Supplied) -> None:
    if not isinstance(supplied.model, gluon.Block):
        raise CaseError(
            "a batch, loss, optimizer or step of its own needs a Gluon block as the model"
        )
    conditions = {
        "on one device": request.device_count * request.nodes == 1,
        "in float32": request.dtype in ("float32", "tf32"),
        "on synthetic data": request.data == "synthetic",
        "with api imperative or hybrid": request.api in (None, "imperative", "hybrid"),
    }
    for condition, holds in conditions.items():
        if not holds:
            raise ImpossibleCaseError(
                f"MXNet runs a model's own batch, loss or step only {condition}"
            )
