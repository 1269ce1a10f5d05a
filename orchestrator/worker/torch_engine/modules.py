"""Handles a module without relying on the methods that people override."""

from __future__ import annotations

import inspect
from typing import Any, Callable

import torch
from torch import nn

from ..calls import Call, parameters_of
from ..nesting import mapped

_FORMATS = {4: torch.channels_last, 5: torch.channels_last_3d}


def weights_of(model: Any) -> list[Any]:
    """Each once, however many layers share it."""
    every = (weight for layer in layers_of(model) for weight in layer._parameters.values())
    return list({id(weight): weight for weight in every if weight is not None}.values())


def layers_of(model: Any) -> list[Any]:
    return [layer for _, layer in nn.Module.named_modules(model)]


def set_training(model: Any, is_on: bool) -> None:
    """An override that takes the usual flag may freeze layers, and is honoured.

    Any other `train` is something else, such as a whole training loop.
    """
    layers = layers_of(model)
    try:
        if all(_takes_a_flag(layer.train) for layer in layers):
            model.train(is_on)
            return
    except NotImplementedError:  # an exported program stays as it was exported
        pass
    for layer in layers:
        layer.training = is_on


def _takes_a_flag(train: Any) -> bool:
    if getattr(train, "__func__", None) is nn.Module.train:
        return True
    first = next(iter(parameters_of(train)), None)
    is_open = first and first.kind is inspect.Parameter.VAR_POSITIONAL
    return bool(first and (first.name == "mode" or isinstance(first.default, bool) or is_open))


def place(model: Any, device: Any, dtype: Any, is_channels_last: bool) -> None:
    """Complex, integer and 8-bit tensors keep their types, and only filters change their layout."""

    def convert(tensor: Any) -> Any:
        return tensor.to(device, dtype if follows_precision(tensor) else None)

    nn.Module._apply(model, convert)
    for layer in layers_of(model):
        # Tensors that were never registered as buffers.
        for name, value in list(vars(layer).items()):
            is_single = name.startswith("_") or type(value) not in (list, tuple, dict)
            items = [value] if is_single else value.values() if type(value) is dict else value
            if any(map(_is_plain_tensor, items)):
                vars(layer)[name] = mapped(value, _is_plain_tensor, convert)
    for weight in filters_of(model) if is_channels_last else ():
        weight.data = weight.data.contiguous(memory_format=_FORMATS[weight.ndim])


def _is_plain_tensor(value: Any) -> bool:
    return type(value) is torch.Tensor


def follows_precision(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating_point and tensor.dtype.itemsize > 1)


def filters_of(model: Any) -> list[Any]:
    """The weights of 2-D and 3-D convolutions. A traced model has only their names to go by."""
    weights = (
        layer._parameters["weight"] for layer in layers_of(model) if "weight" in layer._parameters
    )
    known = (w for w in weights if w is not None and not nn.parameter.is_lazy(w))
    return [weight for weight in known if weight.ndim in _FORMATS]


def layout_for(model: Any, is_channels_last: bool) -> Callable[[Any], Any]:
    """Lays out an input like the model's filters, if it is an image for such filters."""
    ranks = {weight.ndim for weight in filters_of(model)} if is_channels_last else set()

    def laid_out(tensor: Any) -> Any:
        if tensor.ndim in ranks and tensor.is_floating_point():
            return tensor.contiguous(memory_format=_FORMATS[tensor.ndim])
        return tensor

    return laid_out


def forward_parameters(model: Any) -> list[inspect.Parameter]:
    inner = getattr(model, "_orig_mod", model)  # of a model that its function has compiled
    if hasattr(inner.forward, "schema"):  # TorchScript, in an older PyTorch
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [
            inspect.Parameter(
                item.name,
                kind,
                default=None if item.has_default_value() else inspect.Parameter.empty,
            )
            for item in inner.forward.schema.arguments[1:]
        ]
    return parameters_of(inner.forward)


def as_exported(model: Any, call: Call) -> Call:
    """An exported program insists on the keywords that it was exported with."""
    spec = getattr(model, "_in_spec", None)
    keywords = spec.child(1).context if spec else []
    if not keywords:
        return call
    named = dict(zip((item.name for item in forward_parameters(model)), call.args), **call.kwargs)
    args = tuple(value for name, value in named.items() if name not in keywords)
    return Call(args, {name: named[name] for name in keywords if name in named}, call.notes)
