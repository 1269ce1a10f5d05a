"""A network, an API style and data, put together for the timing loop."""

from __future__ import annotations

from collections import deque
from itertools import chain
from typing import Any, Callable

import mxnet as mx
import numpy as np

from ..feeding import NO_LABEL, Feeder
from ..stepped import Scores, Stepped
from ..workloads.network import Network, NetworkRequest
from . import counting, devices, graphs, objective, profiler
from .feeds import DeviceBatch, synthetic_batch
from .gluon_style import GluonStyle
from .loader import make_feeder, next_batch
from .network import PreparedModel, load_model, prepare
from .own_step import OwnStep
from .servers import start_servers
from .styles import Style, choose_api, make_optimizer
from .symbolic_styles import ExecutorStyle, ModuleStyle

# Batches of real data that may be queued ahead; without a limit they would fill the device.
STEPS_AHEAD = 2


class MxnetNetwork(Network):
    def __init__(self, request: NetworkRequest, model: Any, feeder: Feeder | None) -> None:
        super().__init__(request)
        self._feeder, self._devices = feeder, devices.contexts(request)
        np.random.seed(0)
        mx.random.seed(0)
        network = self._network = prepare(model, request, self._devices[0])
        if request.has_backward:
            network.need_weights(request)

        mx.random.seed(request.node_rank + 1)
        self._optimizer = make_optimizer(request)
        self._api = choose_api(request, network)
        style: Any = {"module": ModuleStyle, "executor": ExecutorStyle}.get(self._api, GluonStyle)
        self.style: Style = style(self._api, request, network, self._devices, self._optimizer)
        self._outputs = network.outputs[request.device_batches[0]]
        self._batch: list[DeviceBatch] = []
        if self._feeder:
            if request.has_backward:
                self._feeder.check_labels(
                    output.shape for output in objective.trained(self._outputs).values()
                )
            self._feeder.begin_cycling()
        else:
            self._batch = synthetic_batch(request, network.outputs, self._devices)
        if request.epochs:
            # Warm-up does all of a step's work but must not learn ahead of the first epoch.
            self._optimizer.set_learning_rate(0)

        # Per device: the loss if there is one, then the outputs.
        self.last: list[list[Any]] = []
        self._queued: deque[Any] = deque()
        self._scores: list[Any] | None = None
        self.synchronize()
        for device in self._devices:
            if device.device_type == "gpu":
                device.empty_cache()

    def describe(self) -> dict[str, Any]:
        notes = self._network.notes + (self._feeder.notes if self._feeder else [])
        described = describe(self._network, self._request)
        return {**described, "api": self._api, "notes": notes, "counts": self._counts()}

    def _counts(self) -> dict[str, float] | None:
        network, request, size = self._network, self._request, self._request.device_batches[0]
        if network.symbol is None:
            return None
        shapes = {n: (size, *spec.shape) for n, spec in zip(network.input_names, request.inputs)}
        trainable = set(network.trainable if request.has_backward else ())
        counts = counting.count(network.symbol, shapes, trainable)
        return counts.for_each_of(size) if counts else None

    def peak_memory_mib(self) -> float | None:
        return devices.peak_memory_mib(self._devices)

    def step(self) -> None:
        if self._feeder:
            if len(self._queued) > STEPS_AHEAD:
                self._queued.popleft().wait_to_read()
            self._batch = next_batch(self._feeder, self._request, self._devices, len(self._outputs))
        if not self._request.has_backward:
            self.last = self.style.infer(self._batch)
            return
        self.last = self.style.learn(self._batch)
        if self._request.has_optimizer:
            self.style.update()
        if self._feeder:
            self._queued.append(self._score())

    def synchronize(self) -> None:
        mx.nd.waitall()

    def verify(self) -> None:
        objective.check_finite(chain(*self.last), self._request)

    def weight_sums(self) -> list[float]:
        by_device = zip(*self.style.weights().values())
        return [
            sum(float(abs(w.asnumpy()).sum(dtype="float64")) for w in weights)
            for weights in by_device
        ]

    def begin_epoch(self, steps: int) -> None:
        assert self._feeder
        self._feeder.begin_epoch(steps)
        self._optimizer.set_learning_rate(self._request.learning_rate)
        self._scores = [mx.nd.zeros(2, device, dtype="float64") for device in self._devices]

    def end_epoch(self, max_steps: int | None) -> Scores:
        assert self._feeder
        assert self._scores
        loss, correct = np.sum([score.asnumpy() for score in self._scores], 0).tolist()
        right = seen = 0
        for _ in range(self._feeder.begin_validation(max_steps)):
            batch = next_batch(self._feeder, self._request, self._devices, len(self._outputs))
            for share, outputs in zip(batch, self.style.infer(batch)):
                labels = share.labels[0].asnumpy()
                right += int((outputs[0].asnumpy().argmax(axis=1) == labels).sum())
                seen += int((labels != NO_LABEL).sum())
        return Scores(loss, correct, right, seen)

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        network, idle = self._network, set()
        if self._request.has_backward and network.symbol is not None:
            idle = graphs.without_gradient(network.symbol, set(network.trainable))
        return profiler.profile(run, idle)

    def _score(self) -> Any:
        """Adds up loss and hits on the devices. Returns an array that is ready with the step."""
        for score, share, (loss, output, *_) in zip(self._scores or [], self._batch, self.last):
            hits = (output.argmax(axis=1).astype("float32") == share.labels[0]).sum()
            score += mx.nd.concat(loss, hits, dim=0).astype("float64")
        return self.last[-1][0].copy()


def build(request: NetworkRequest) -> Stepped:
    if request.has_optimizer:
        start_servers(request)
    feeder = None if request.data == "synthetic" else make_feeder(request)
    supplied = load_model(request)
    if supplied.has_extras:
        return OwnStep(request, supplied)
    return MxnetNetwork(request, supplied.model, feeder)


def describe(network: PreparedModel, request: NetworkRequest) -> dict[str, Any]:
    batch = request.device_batches[0]
    return {
        "parameters": network.parameter_count,
        "precision": request.dtype,
        "input_shapes": [[batch, *spec.shape] for spec in request.inputs],
        "output_shapes": [output.shape for output in network.outputs[batch]],
        "versions": devices.versions(),
        "notes": network.notes,
    }
