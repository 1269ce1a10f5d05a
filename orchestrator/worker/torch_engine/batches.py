"""Inputs, labels and the loss."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..failures import CaseError
from ..feeding import Feeder
from ..workloads.network import InputSpec, NetworkRequest
from .models import weights_dtype


def tensors(outputs: Any) -> list[Any]:
    if isinstance(outputs, torch.Tensor):
        return [outputs]
    items = outputs.values() if isinstance(outputs, dict) else outputs
    if isinstance(outputs, (dict, list, tuple)):
        return [tensor for item in items if item is not None for tensor in tensors(item)]
    raise CaseError("the model must return a tensor, or a list or dict of them")


def laid_out(values: Any, request: NetworkRequest) -> Any:
    if request.memory_layout == "channels_last" and values.ndim == 4:
        return values.contiguous(memory_format=torch.channels_last)
    return values


def random_inputs(
    specs: list[InputSpec], batch: int, request: NetworkRequest, device: Any
) -> list[Any]:
    def draw(spec: InputSpec) -> Any:
        shape = (batch, *spec.shape)
        if spec.dtype != "float":
            return torch.randint(spec.high, shape, dtype=getattr(torch, spec.dtype), device=device)
        values = torch.empty(shape, dtype=weights_dtype(request), device=device).uniform_(-1, 1)
        return laid_out(values, request)

    return list(map(draw, specs))


class Objective:
    """For one output: cross-entropy where axis 1 holds classes, else squared error."""

    def __init__(self, output: Any) -> None:
        self._has_classes = output.ndim > 1 and output.shape[1] > 1
        self._is_probabilities = bool(
            self._has_classes and output.min() >= 0 and (output.sum(1) - 1).abs().max() < 0.02
        )
        self.random_labels = (
            torch.rand(output.shape, device=output.device)
            if not self._has_classes
            else (
                torch.randint(
                    output.shape[1], output.shape[:1] + output.shape[2:], device=output.device
                )
            )
        )

    def __call__(self, output: Any, labels: Any) -> Any:
        if not self._has_classes:
            return functional.mse_loss(output.float(), labels)
        if self._is_probabilities:
            least = 1e-4 if output.dtype == torch.float16 else 1e-12  # one over it must fit
            return functional.nll_loss((output.float() + least).log(), labels)
        return functional.cross_entropy(output.float(), labels)


class _Pillow:
    failures: tuple[type[Exception], ...] = (SyntaxError, ValueError)

    def decode(self, content: bytes, channels: int) -> Any:
        from PIL import Image

        return np.atleast_3d(
            Image.open(io.BytesIO(content)).convert("RGB" if channels == 3 else "L")
        )

    def resize(self, image: Any, height: int, width: int) -> Any:
        from PIL import Image

        picture = Image.fromarray(image[:, :, 0] if image.shape[2] == 1 else image)
        return np.atleast_3d(picture.resize((width, height), Image.Resampling.BILINEAR))


def make_feeder(request: NetworkRequest) -> Feeder:
    def make_loader(samples: Any, order: Any) -> Any:
        workers = request.data_workers
        return torch.utils.data.DataLoader(
            samples,
            batch_sampler=order,
            num_workers=workers,
            persistent_workers=bool(workers),
            multiprocessing_context="fork" if workers else None,
            pin_memory=request.device == "gpu",
        )

    return Feeder(request, _Pillow(), make_loader)
