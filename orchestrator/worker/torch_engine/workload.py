"""A module, an optimizer and data on one device, put together for the timing loop."""

from __future__ import annotations

import time
from typing import Any, Callable

import torch

from ..failures import CaseError, explaining_shapes
from ..feeding import NO_LABEL
from ..processes import peak_own_mib
from ..stepped import Scores
from ..workloads.network import InputSpec, Network, NetworkRequest
from . import batches, devices, models, profiler
from .distributed import data_parallel, transports
from .transformers import Decoder, Encoder


class TorchNetwork(Network):
    def __init__(self, request: NetworkRequest) -> None:
        super().__init__(request)
        self._feeder = None if request.data == "synthetic" else batches.make_feeder(request)
        self._on_gpu = request.device == "gpu"
        device = self._device = devices.configure(request)
        torch.manual_seed(0)
        model = self.model = models.load_model(request, device).eval()
        torch.manual_seed(1 + request.rank)

        self._takes_tokens = isinstance(model, (Encoder, Decoder))
        self._specs = request.inputs
        if self._takes_tokens:
            self._specs = [
                InputSpec(None, (request.sequence_length,), "int64", model.size.vocab_size)
            ]
        self._batch = request.device_batches[request.local_rank]
        # Ranks average their gradients, so one with a larger share of the batch counts for more.
        self._loss_weight = self._batch * request.ranks / request.global_batch_size
        self._inputs = batches.random_inputs(self._specs, self._batch, request, device)
        self._state: tuple[Any, ...] = ()
        if request.has_cache:
            self._fill_cache()
        self._objectives = self._probe()
        self._labels = [objective.random_labels for objective in self._objectives]
        if self._feeder:
            self._feeder.check_labels(self._output_shapes if request.has_backward else [])
            self._feeder.begin_cycling()

        self._trainable = [weight for weight in model.parameters() if weight.requires_grad]
        if request.has_backward and not self._trainable:
            raise CaseError(f"the model has no trainable weights, which {request.mode} needs")
        self._optimizer = self._make_optimizer() if request.has_optimizer else None
        self._scaler = torch.amp.GradScaler(enabled=self._on_gpu and request.dtype == "amp")
        self._forward = model
        if self._optimizer and request.ranks > 1:
            self._forward = data_parallel(model, request, device)
        self._last: list[Any] = []
        self._scores: Any = None
        if self._on_gpu:
            torch.cuda.empty_cache()
        self._compile_seconds = self._compile() if request.api == "compile" else None

    @property
    def steps_per_epoch(self) -> int | None:
        return self._feeder.steps_per_epoch if self._feeder else None

    @property
    def data_wait(self) -> float | None:
        return self._feeder.waited if self._feeder else None

    def describe(self) -> dict[str, Any]:
        return {
            "api": self._request.api or "eager",
            "parameters": sum(tensor.numel() for tensor in self._trainable),
            "precision": self._request.dtype,
            "input_shapes": [tensor.shape for tensor in self._inputs],
            "output_shapes": self._output_shapes,
            "tokens_per_sample": self._inputs[0].shape[1] if self._takes_tokens else None,
            "compile_seconds": self._compile_seconds,
            "transports": transports(self._request),
            "versions": devices.versions(self._request),
        }

    def step(self) -> None:
        """Nothing that a hand-written loop would not do: a small model shows every microsecond."""
        if self._feeder:
            self._inputs, self._labels = self._next_batch()
        if not self._request.has_backward:
            self._last = self._run(self._forward, self._inputs)
            return
        for weight in self._trainable:
            weight.grad = None
        outputs = [
            output for output in self._run(self._forward, self._inputs) if output.requires_grad
        ]
        parts = zip(self._objectives, outputs, self._labels)
        first, *others = (objective(output, labels) for objective, output, labels in parts)
        loss = sum(others, first)
        self._scaler.scale(loss if self._loss_weight == 1 else loss * self._loss_weight).backward()
        if self._optimizer:
            self._scaler.step(self._optimizer)
            self._scaler.update()
        self._last = [loss.detach()]
        if self._scores is not None:
            hits = (outputs[0].argmax(1) == self._labels[0]).sum()
            self._scores += torch.stack((self._last[0] * self._batch, hits))

    def synchronize(self) -> None:
        devices.synchronize(self._device)

    def verify(self) -> None:
        # A loss scale that has sunk this far shows that every step overflows, and none is applied.
        if self._scaler.get_scale() < 1 or not all(
            output.isfinite().all() for output in self._last
        ):
            raise self._request.not_finite()

    def weight_sums(self) -> list[float]:
        return [
            sum(float(weight.detach().abs().sum(dtype=torch.float64)) for weight in self._trainable)
        ]

    def peak_memory_mib(self) -> float | None:
        if self._on_gpu:
            peak = float(torch.cuda.max_memory_allocated() / 2**20)
            torch.cuda.reset_peak_memory_stats()
            return peak
        return peak_own_mib()

    def begin_epoch(self, steps: int) -> None:
        assert self._feeder
        assert self._optimizer
        self._feeder.begin_epoch(steps)
        self._optimizer.param_groups[0]["lr"] = self._request.learning_rate
        self._scores = torch.zeros(2, dtype=torch.float64, device=self._device)

    def end_epoch(self, max_steps: int | None) -> Scores:
        assert self._feeder
        right = seen = 0
        self.model.eval()
        with torch.no_grad():
            for _ in range(self._feeder.begin_validation(max_steps)):
                inputs, (labels, *_others) = self._next_batch()
                right += int((self._run(self.model, inputs)[0].argmax(1) == labels).sum())
                seen += int((labels != NO_LABEL).sum())
        self.model.train()
        loss, hits = self._scores.tolist()
        return Scores(loss, hits, right, seen)

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        return profiler.profile(run, self._on_gpu)

    @property
    def _compute_dtype(self) -> Any:
        """Mixed precision is float16 on GPUs, which all of them have, and bfloat16 on the CPU."""
        if self._request.dtype != "amp":
            return models.weights_dtype(self._request)
        return torch.float16 if self._on_gpu else torch.bfloat16

    def _run(self, forward: Any, inputs: list[Any]) -> list[Any]:
        if self._request.dtype != "amp":
            return batches.tensors(forward(*inputs, *self._state))
        with torch.autocast(self._device.type, self._compute_dtype):
            return batches.tensors(forward(*inputs, *self._state))

    def _fill_cache(self) -> None:
        """Each decoding step adds one token to the same context, so that steps are alike."""
        length = self._request.sequence_length
        cache = self.model.new_cache(self._batch, length + 1, self._compute_dtype)
        if not self._request.decodes:
            self._state = (cache,)
            return
        # One prompt is read and copied: reading all would take more memory than decoding does.
        self._state = ([(keys[:1], values[:1]) for keys, values in cache],)
        with torch.no_grad():
            self._run(self.model, [self._inputs[0][:1]])
        for half in (half for layer in cache for half in layer):
            half[1:] = half[:1]
        self._inputs, self._state = [self._inputs[0][:, :1].contiguous()], (cache, length)

    def _probe(self) -> list[batches.Objective]:
        """Calibrates, and finds the outputs."""
        request, model = self._request, self.model
        with explaining_shapes(request, (RuntimeError, ValueError, AssertionError)):
            with torch.no_grad():
                self._run(model, self._inputs)  # lazy layers take their shapes
                sample = batches.random_inputs(
                    self._specs, request.calibration_batch, request, self._device
                )
                models.calibrate(model, lambda: self._run(model, sample))
            torch.set_grad_enabled(request.has_backward)  # from here on
            outputs = self._run(model.train(request.has_backward), self._inputs)
        self._output_shapes = [tuple(output.shape) for output in outputs]
        return [batches.Objective(output.detach()) for output in outputs if output.requires_grad]

    def _make_optimizer(self) -> Any:
        request = self._request
        options = {
            # Warm-up does all of a step's work but must not learn ahead of the first epoch.
            "lr": 0.0 if request.epochs else request.learning_rate,
            "weight_decay": request.weight_decay,
            "fused": self._on_gpu or None,
        }
        if request.optimizer == "sgd":
            optimizer = torch.optim.SGD(self._trainable, momentum=request.momentum, **options)
            # The fused step leaves these uninitialised if its first gradients overflow.
            for weight in self._trainable if request.momentum else ():
                optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
            return optimizer
        # The usual epsilon is zero in float16.
        return torch.optim.Adam(
            self._trainable, eps=1e-4 if request.dtype == "float16" else 1e-8, **options
        )

    def _compile(self) -> float:
        """The first step compiles, from an empty cache."""
        started = time.monotonic()
        self._forward = torch.compile(self._forward, dynamic=False)
        self.step()
        self.synchronize()
        return time.monotonic() - started

    def _next_batch(self) -> tuple[list[Any], list[Any]]:
        assert self._feeder
        request = self._request
        pixels, labels = (
            tensor.to(self._device, non_blocking=True)
            for tensor in self._feeder.next(self.synchronize)
        )
        pixels = batches.laid_out(pixels.to(models.weights_dtype(request)), request)
        return [pixels / 255 if request.scale_pixels else pixels], [labels.long()] * len(
            self._output_shapes
        )


def build(request: NetworkRequest) -> TorchNetwork:
    return TorchNetwork(request)
