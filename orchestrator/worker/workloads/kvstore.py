"""Pushes and pulls a model's gradients through an MXNet kvstore. Its work is bytes."""

from __future__ import annotations

from itertools import chain
from typing import Any

import mxnet as mx
import numpy as np

from ..mxnet_engine.devices import contexts, peak_memory_mib
from ..mxnet_engine.network import load_model, prepare
from ..mxnet_engine.objective import check_finite
from ..mxnet_engine.servers import start_servers
from ..mxnet_engine.workload import describe
from ..request import Request
from ..stepped import Stepped
from .network import NetworkRequest


class Exchange(Stepped):
    waits_each_step = True

    def __init__(self, request: NetworkRequest) -> None:
        start_servers(request)
        model, devices = load_model(request).model, contexts(request)
        self._request, self._network = request, prepare(model, request, devices[0])
        self._network.need_weights(request)
        weights = [self._network.parameters[name].data() for name in self._network.trainable]
        # What one device pushes, and pulls again.
        self.work = 2 * sum(array.size * array.dtype().itemsize for array in weights)
        self._pushed = [[array.copyto(device) for device in devices] for array in weights]
        # Only a pull makes them finite.
        self._pulled = [[array * np.nan for array in pushed] for pushed in self._pushed]
        self._store = mx.kv.create(request.kvstore)
        self._store.init(list(range(len(weights))), weights)
        self.synchronize()

    def step(self) -> None:
        for key, (pushed, pulled) in enumerate(zip(self._pushed, self._pulled)):
            self._store.push(key, pushed, priority=-key)
            self._store.pull(key, pulled, priority=-key)

    def synchronize(self) -> None:
        mx.nd.waitall()

    def verify(self) -> None:
        check_finite(chain(*self._pulled), self._request)

    def peak_memory_mib(self) -> float | None:
        return peak_memory_mib(contexts(self._request))

    def describe(self) -> dict[str, Any]:
        return describe(self._network, self._request)


def build(request: Request) -> Exchange:
    # A batch only gives the model's layers their shapes.
    request.params["batch_size"] = 1
    return Exchange(NetworkRequest.of(request))
