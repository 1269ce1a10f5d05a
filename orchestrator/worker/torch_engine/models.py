"""Makes a case's module, with weights whose activations neither vanish nor overflow."""

from __future__ import annotations

import contextlib
import pickle
from pathlib import Path
from typing import Any, Callable, Iterator

import torch

from ..failures import CaseError, one_line
from ..user_code import call_model_function
from ..workloads.network import NetworkRequest
from .transformers import DECODERS, Decoder, Encoder

_TORCHVISION_NAMES = {
    "resnet18_v1": "resnet18",
    "resnet34_v1": "resnet34",
    "squeezenet1.0": "squeezenet1_0",
    "squeezenet1.1": "squeezenet1_1",
    "inceptionv3": "inception_v3",
}


def weights_dtype(request: NetworkRequest) -> Any:
    return {"float16": torch.float16, "bfloat16": torch.bfloat16}.get(request.dtype, torch.float32)


def load_model(request: NetworkRequest, device: Any) -> Any:
    if request.model_file:
        model = call_model_function(request)
        if not isinstance(model, torch.nn.Module):
            name = request.model.rpartition(":")[2]
            raise CaseError(f"{name}() returned {type(model).__name__}, not a torch.nn.Module")
    elif request.model == "bert_base" or request.model in DECODERS:
        # Made where it will live: the largest would not fit the host in float32.
        with torch.device(device), _default_dtype(weights_dtype(request)):
            length, size = request.sequence_length, DECODERS.get(request.model)
            model = Decoder(length, size) if size else Encoder(length)
    else:
        model = _vision_model(request)
    if request.weights:
        _load_weights(model, request)
    model = model.to(device, weights_dtype(request))
    if request.memory_layout == "channels_last":
        model = model.to(memory_format=torch.channels_last)
    return model


def _vision_model(request: NetworkRequest) -> Any:
    import torchvision

    name = _TORCHVISION_NAMES.get(request.model, request.model)
    options: dict[str, Any] = {"num_classes": request.classes} if request.classes else {}
    if name in ("inception_v3", "googlenet"):
        options.update(aux_logits=False, init_weights=False)
    if name.startswith("vit_"):
        options["image_size"] = request.inputs[0].shape[-1]
    model = torchvision.models.get_model(name, **options)
    if name.startswith("vit_"):  # its head starts at zero, and so would every gradient
        model.heads.head.reset_parameters()
    return model


@contextlib.contextmanager
def _default_dtype(dtype: Any) -> Iterator[None]:
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def _load_weights(model: Any, request: NetworkRequest) -> None:
    path = Path(request.weights or "")
    try:
        saved = dict(torch.load(path, map_location="cpu", weights_only=True))
    except (RuntimeError, EOFError, OSError, TypeError, ValueError, pickle.UnpicklingError):
        raise CaseError(f"weights: {path.name} is truncated, or is not a state_dict") from None
    expected = model.state_dict()
    for name in (
        list(expected)[-2:] if request.classes else ()
    ):  # with `classes`, the head may be new
        if name not in saved or saved[name].shape != expected[name].shape:
            saved[name] = expected[name]
    try:
        model.load_state_dict(saved)
    except RuntimeError as error:
        cause = str(error).partition("\n")[2].strip() or one_line(error)
        raise CaseError(f"the weights do not fit: {cause.splitlines()[0][:300]}") from None


def calibrate(model: Any, run: Callable[[], object]) -> None:
    """Sets untrained BatchNorm statistics to those of a batch."""
    norms = {
        layer: layer.momentum
        for layer in model.modules()
        if isinstance(layer, torch.nn.modules.batchnorm._BatchNorm)
        and layer.track_running_stats
        and not layer.num_batches_tracked
        and not layer.running_mean.any()
    }
    if norms:
        for layer in norms:
            layer.train().momentum = 1.0
        run()
        for layer, momentum in norms.items():
            layer.eval().momentum = momentum
