"""The optimizer that a case trains with."""

from __future__ import annotations

from typing import Any

import torch

from ..workloads.network import NetworkRequest


def make_optimizer(request: NetworkRequest, weights: list[Any], supplied: Any) -> Any:
    """`supplied` is the model's own, or a function that makes it from the weights."""
    if supplied is not None:
        return supplied(weights) if callable(supplied) else supplied
    options = {
        "lr": request.learning_rate,
        "weight_decay": request.weight_decay,
        "fused": request.device == "gpu" or None,
    }
    if request.optimizer == "sgd":
        if request.is_sharded:  # the fused one cannot take sharded weights
            options["fused"] = None
        optimizer = torch.optim.SGD(weights, momentum=request.momentum, **options)
        # The fused step leaves these uninitialised if its first gradients overflow.
        for weight in weights if request.momentum else ():
            optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
        return optimizer
    options["capturable"] = request.api == "cuda_graph"
    # The usual epsilon is zero in float16.
    return torch.optim.Adam(weights, eps=1e-4 if request.dtype == "float16" else 1e-8, **options)
