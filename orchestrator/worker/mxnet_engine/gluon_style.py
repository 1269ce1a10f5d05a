"""The four Gluon styles: hybrid, imperative, block and symbol_block."""

from __future__ import annotations

from typing import Any

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.contrib import amp

from ..workloads.network import NetworkRequest
from . import objective
from .feeds import DeviceBatch, input_symbols
from .graphs import flatten
from .network import PreparedModel


class GluonStyle:
    def __init__(
        self,
        api: str,
        request: NetworkRequest,
        network: PreparedModel,
        devices: list[Any],
        optimizer: Any,
    ) -> None:
        self._request, self._outputs = request, network.outputs
        self._trainable = {name: network.parameters[name] for name in network.trainable}
        for parameter in network.parameters.values():
            if not request.has_backward:
                parameter.grad_req = "null"
            parameter.reset_ctx(devices)

        self._block = network.block
        if api == "block":
            self._block = gluon.nn.Sequential()
            self._block.add(*_layers(network.block))
        elif api == "symbol_block" and not isinstance(network.block, gluon.SymbolBlock):
            inputs = input_symbols(network.input_names, request)
            self._block = gluon.SymbolBlock(network.symbol, inputs, network.block.collect_params())
        if api in ("hybrid", "symbol_block"):
            self._block.hybridize(
                static_alloc=request.static_alloc, static_shape=request.static_shape
            )

        self._trainer = None
        if request.has_optimizer:
            self._trainer = gluon.Trainer(
                # By name, as `collect_params()` gives them. The Trainer then sorts them, and its
                # fused updates, which take four weights at a time, are faster than in layer order.
                self._trainable,
                optimizer,
                kvstore=request.kvstore,
                # Loss scaling has to see the summed gradients before the update.
                update_on_kvstore=False if request.dtype == "amp" else None,
            )
            if request.dtype == "amp":
                amp.init_trainer(self._trainer)

    def infer(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        return [flatten(self._block(*share.inputs)) for share in batch]

    def learn(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        half = self._request.dtype in ("float16", "amp")
        with autograd.record():
            outputs = self.infer(batch)
            losses = [
                objective.loss(mx.nd, self._outputs[size], on_device, share.labels, half)
                for size, on_device, share in zip(self._request.device_batches, outputs, batch)
            ]
            if self._trainer is not None and self._request.dtype == "amp":
                # Of the mean, for which the first scale is made; a sum would overflow for long.
                means = [loss / self._request.global_batch_size for loss in losses]
                with amp.scale_loss(means, self._trainer) as scaled:
                    autograd.backward(scaled)
            else:
                autograd.backward(losses)
        return [[loss, *on_device] for loss, on_device in zip(losses, outputs)]

    def update(self) -> None:
        assert self._trainer is not None
        # The optimizer already divides by the batch size.
        is_mean = self._request.dtype == "amp"
        self._trainer.step(1 / self._request.global_batch_size if is_mean else 1, True)
        if is_mean and self._trainer._amp_loss_scaler.loss_scale < 1:
            raise self._request.not_finite()  # every step overflows, and none is applied

    def weights(self) -> dict[str, list[Any]]:
        return {name: parameter.list_data() for name, parameter in self._trainable.items()}


def _layers(block: Any) -> list[Any]:
    """A block that is not simply a chain of layers counts as one layer."""
    if type(block) in (gluon.nn.HybridSequential, gluon.nn.Sequential):
        return [layer for child in block for layer in _layers(child)]
    if type(block).__module__.startswith("mxnet.gluon.model_zoo") and hasattr(block, "features"):
        return _layers(block.features) + _layers(block.output)
    return [block]
