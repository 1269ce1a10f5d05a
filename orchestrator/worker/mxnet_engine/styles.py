"""What the API styles have in common, and which one a case gets."""

from __future__ import annotations

from typing import Any, Protocol

import mxnet as mx

from ..failures import ImpossibleCaseError
from ..workloads.network import NetworkRequest
from .feeds import DeviceBatch
from .network import PreparedModel


class Style(Protocol):
    """Each method takes and returns one item per device, and only queues its work."""

    def infer(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        """The outputs."""

    def learn(self, batch: list[DeviceBatch]) -> list[list[Any]]:
        """Forward and backward. Returns the loss, then the outputs."""

    def update(self) -> None:
        """Sums the gradients through the kvstore, and takes an optimizer step."""

    def weights(self) -> dict[str, list[Any]]:
        """Each device's copy of each trainable weight."""


def choose_api(request: NetworkRequest, network: PreparedModel) -> str:
    is_graph = isinstance(network.block, mx.gluon.SymbolBlock)
    if request.api is None:
        return "symbol_block" if is_graph else "imperative" if network.symbol is None else "hybrid"
    by_layer = request.api in ("imperative", "block")
    if is_graph and by_layer:
        raise ImpossibleCaseError("a Symbol is a graph, with no layers to run one by one")
    if request.api == "block" and len(request.inputs) > 1:
        raise ImpossibleCaseError("api block is an nn.Sequential, which takes one input")
    if network.symbol is None and not by_layer:
        raise ImpossibleCaseError(
            f"api {request.api} needs a model that can be hybridized: {network.why_no_symbol}"
        )
    return request.api


def make_optimizer(request: NetworkRequest) -> Any:
    options = {"momentum": request.momentum} if request.optimizer == "sgd" else {}
    return mx.optimizer.create(
        request.optimizer,
        learning_rate=request.learning_rate,
        wd=request.weight_decay,
        rescale_grad=1 / request.global_batch_size,
        # Small updates vanish in float16, so a float32 copy of the weights takes them.
        multi_precision=request.dtype == "float16",
        **options,
    )
