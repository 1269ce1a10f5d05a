"""A network, an API style and data, put together for the timing loop."""

from __future__ import annotations

import math
import platform
from collections import deque
from typing import Any, Callable

import mxnet as mx
import numpy as np

from ..failures import CaseError, NotFiniteError
from ..feeding import NO_LABEL
from ..request import Request
from ..workload import Scores
from . import graphs, profiler, weights
from .exchange import Exchange
from .feeds import Share, synthetic_batch
from .gluon_style import GluonStyle
from .loader import make_feeder, next_batch
from .network import load_model, prepare
from .styles import Style, choose_api, make_optimizer
from .symbolic_styles import ExecutorStyle, ModuleStyle

# Batches of real data that may be queued ahead; without a limit they would fill the device.
STEPS_AHEAD = 2


class MxnetWorkload:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._feeder = None if request.data == "synthetic" else make_feeder(request)
        model = load_model(request)
        self._devices = _devices(request)
        np.random.seed(0)
        mx.random.seed(0)
        network = self._network = prepare(model, request, self._devices[0])
        if request.mode != "inference" and not network.trainable:
            raise CaseError(f"the model has no trainable weights, which {request.mode} needs")

        counted = filter(weights.is_counted, network.parameters.values())
        self._parameters = sum(math.prod(parameter.shape) for parameter in counted)
        mx.random.seed(request.node_rank + 1)
        self._optimizer = make_optimizer(request)
        self._api = self._exchange = None
        if request.mode == "kvstore":
            self._exchange = Exchange(request, network, self._devices)
        else:
            self._api = choose_api(request, network)
            style: Any = {"module": ModuleStyle, "executor": ExecutorStyle}.get(
                self._api, GluonStyle
            )
            self.style: Style = style(self._api, request, network, self._devices, self._optimizer)
        self._outputs = network.outputs[request.shares[0]]
        self._batch: list[Share] = []
        if self._feeder:
            if request.mode != "inference":
                self._feeder.check_labels(output.shape for output in self._outputs)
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
        self.wait()
        for device in self._devices:
            if device.device_type == "gpu":
                device.empty_cache()

    @property
    def steps_per_epoch(self) -> int | None:
        return self._feeder.steps_per_epoch if self._feeder else None

    @property
    def data_wait(self) -> float | None:
        return self._feeder.waited if self._feeder else None

    def describe(self) -> dict[str, Any]:
        batch = self._request.shares[0]
        return {
            "api": self._api,
            "parameters": self._parameters,
            "input_shapes": [[batch, *spec.shape] for spec in self._request.inputs],
            "output_shapes": [output.shape for output in self._outputs],
            "bytes_per_step": 2 * self._exchange.bytes if self._exchange else None,
            "versions": {
                "mxnet": mx.__version__,
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
        }

    def step(self) -> None:
        if self._exchange:
            self.last = self._exchange.run()
            return
        if self._feeder:
            if len(self._queued) > STEPS_AHEAD:
                self._queued.popleft().wait_to_read()
            self._batch = next_batch(self._feeder, self._request, self._devices, len(self._outputs))
        if self._request.mode == "inference":
            self.last = self.style.infer(self._batch)
            return
        self.last = self.style.learn(self._batch)
        if self._request.mode == "training":
            self.style.update()
        if self._feeder:
            self._queued.append(self._score())

    def wait(self) -> None:
        mx.nd.waitall()

    def check(self) -> None:
        if not all(np.isfinite(array.asnumpy()).all() for found in self.last for array in found):
            raise NotFiniteError(self._request)

    def weight_sums(self) -> list[float]:
        by_device = zip(*self.style.weights().values())
        return [sum(float(abs(w.asnumpy()).sum(dtype="float64")) for w in own) for own in by_device]

    def peak_memory_mib(self) -> float | None:
        return None

    def begin_epoch(self, steps: int) -> None:
        assert self._feeder
        self._feeder.begin_epoch(steps)
        self._optimizer.set_learning_rate(self._request.learning_rate)
        self._scores = [mx.nd.zeros(2, device, dtype="float64") for device in self._devices]

    def end_epoch(self, most_steps: int | None) -> Scores:
        assert self._feeder
        assert self._scores
        loss, correct = np.sum([score.asnumpy() for score in self._scores], 0).tolist()
        right = seen = 0
        for _ in range(self._feeder.begin_validation(most_steps)):
            batch = next_batch(self._feeder, self._request, self._devices, len(self._outputs))
            for share, outputs in zip(batch, self.style.infer(batch)):
                labels = share.labels[0].asnumpy()
                right += int((outputs[0].asnumpy().argmax(axis=1) == labels).sum())
                seen += int((labels != NO_LABEL).sum())
        return Scores(loss, correct, right, seen)

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        network, idle = self._network, set()
        if self._request.mode != "inference" and network.symbol is not None:
            idle = graphs.without_gradient(network.symbol, set(network.trainable))
        return profiler.profile(run, idle)

    def _score(self) -> Any:
        """Adds up loss and hits on the devices. Returns an array that is ready with the step."""
        for score, share, (loss, output, *_) in zip(self._scores or [], self._batch, self.last):
            hits = (output.argmax(axis=1).astype("float32") == share.labels[0]).sum()
            score += mx.nd.concat(loss, hits, dim=0).astype("float64")
        return self.last[-1][0].copy()


def _devices(request: Request) -> list[Any]:
    if request.device == "cpu":
        return [mx.cpu(index) for index in range(request.device_count)]
    if mx.context.num_gpus() < request.device_count:
        raise CaseError("this MXNet cannot use the GPUs: it is a CPU build, or CUDA did not start")
    return [mx.gpu(index) for index in range(request.device_count)]
