"""A module, an optimizer and data on one device, put together for the timing loop."""

from __future__ import annotations

import time
from typing import Any, Callable

import torch

from ..failures import CaseError, NotFiniteError, explaining_shapes
from ..feeding import NO_LABEL
from ..processes import peak_own_mib
from ..request import InputSpec, Request
from ..workload import Scores, calibration_batch
from . import batches, devices, models, profiler
from .distributed import data_parallel, transports
from .transformers import Decoder, Encoder


class TorchWorkload:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._feeder = None if request.data == "synthetic" else batches.make_feeder(request)
        self._on_gpu = request.device == "gpu"
        device = self._device = devices.configure(request)
        torch.manual_seed(0)
        model = self.model = models.load_model(request, device).eval()
        torch.manual_seed(1 + request.rank)

        self._takes_tokens = isinstance(model, (Encoder, Decoder))
        self._specs = request.inputs
        if self._takes_tokens:
            self._specs = [InputSpec(None, (request.sequence_length,), "int64", model.size.words)]
        self._batch = request.shares[request.local_rank]
        # Ranks average their gradients, so one with a larger share of the batch counts for more.
        self._share = self._batch * request.ranks / request.global_batch_size
        self._inputs = batches.random_inputs(self._specs, self._batch, request, device)
        self._state: tuple[Any, ...] = ()
        if request.mode in ("prefill", "decode"):
            self._fill_cache()
        self._objectives = self._probe()
        self._labels = [objective.random_labels for objective in self._objectives]
        if self._feeder:
            self._feeder.check_labels(self._output_shapes if request.learns else [])
            self._feeder.begin_cycling()

        self._trainable = [one for one in model.parameters() if one.requires_grad]
        if request.learns and not self._trainable:
            raise CaseError(f"the model has no trainable weights, which {request.mode} needs")
        self._optimizer = self._make_optimizer() if request.mode == "training" else None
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
            "parameters": sum(one.numel() for one in self._trainable),
            "input_shapes": [one.shape for one in self._inputs],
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
        if not self._request.learns:
            self._last = self._run(self._forward, self._inputs)
            return
        for weight in self._trainable:
            weight.grad = None
        outputs = [one for one in self._run(self._forward, self._inputs) if one.requires_grad]
        parts = zip(self._objectives, outputs, self._labels)
        first, *others = (objective(output, labels) for objective, output, labels in parts)
        loss = sum(others, first)
        self._scaler.scale(loss if self._share == 1 else loss * self._share).backward()
        if self._optimizer:
            self._scaler.step(self._optimizer)
            self._scaler.update()
        self._last = [loss.detach()]
        if self._scores is not None:
            hits = (outputs[0].argmax(1) == self._labels[0]).sum()
            self._scores += torch.stack((self._last[0] * self._batch, hits))

    def wait(self) -> None:
        devices.wait(self._device)

    def check(self) -> None:
        # A loss scale that has sunk this far shows that every step overflows, and none is applied.
        if self._scaler.get_scale() < 1 or not all(one.isfinite().all() for one in self._last):
            raise NotFiniteError(self._request)

    def weight_sums(self) -> list[float]:
        return [sum(float(one.detach().abs().sum(dtype=torch.float64)) for one in self._trainable)]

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

    def end_epoch(self, most_steps: int | None) -> Scores:
        assert self._feeder
        right = seen = 0
        self.model.eval()
        with torch.no_grad():
            for _ in range(self._feeder.begin_validation(most_steps)):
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
        if self._request.mode == "prefill":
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
                    self._specs, calibration_batch(request), request, self._device
                )
                models.calibrate(model, lambda: self._run(model, sample))
            torch.set_grad_enabled(request.learns)  # from here on
            outputs = self._run(model.train(request.learns), self._inputs)
        self._output_shapes = [tuple(one.shape) for one in outputs]
        return [batches.Objective(one.detach()) for one in outputs if one.requires_grad]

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
        self.wait()
        return time.monotonic() - started

    def _next_batch(self) -> tuple[list[Any], list[Any]]:
        assert self._feeder
        request = self._request
        pixels, labels = (
            one.to(self._device, non_blocking=True) for one in self._feeder.next(self.wait)
        )
        pixels = batches.laid_out(pixels.to(models.weights_dtype(request)), request)
        return [pixels / 255 if request.scale_pixels else pixels], [labels.long()] * len(
            self._output_shapes
        )
