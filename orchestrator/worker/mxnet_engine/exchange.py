"""Mode `kvstore`: a model's gradients are pushed and pulled, and nothing is computed."""

from __future__ import annotations

from typing import Any

import mxnet as mx

from ..request import Request
from .network import Network


class Exchange:
    def __init__(self, request: Request, network: Network, devices: list[Any]) -> None:
        weights = [network.parameters[name].data() for name in network.trainable]
        self.bytes = sum(array.size * array.dtype().itemsize for array in weights)
        self._pushed = [[array.copyto(device) for device in devices] for array in weights]
        self._pulled = [[array.copyto(device) for device in devices] for array in weights]
        self._store = mx.kv.create(request.kvstore)
        self._store.init(list(range(len(weights))), weights)

    def run(self) -> list[list[Any]]:
        """Returns one of the sums, as each device got it."""
        for key, (pushed, pulled) in enumerate(zip(self._pushed, self._pulled)):
            self._store.push(key, pushed, priority=-key)
            self._store.pull(key, pulled, priority=-key)
        return [[array] for array in self._pulled[0]]
