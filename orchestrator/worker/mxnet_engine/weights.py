"""Gives a network weights whose activations neither vanish nor overflow."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Callable

import mxnet as mx
import numpy as np

from ..failures import CaseError

_MEANS = ("running_mean", "moving_mean")
_VARIANCES = ("running_var", "moving_var")
_FAR = 1e6


@mx.init.register
class OrchestrateDefault(mx.init.Initializer):
    """He's initialisation, which keeps the variance through ReLUs, or MXNet's Xavier."""

    def __init__(self, xavier_magnitude: float | None) -> None:
        super().__init__(xavier_magnitude=xavier_magnitude)
        self._matrices = mx.init.Xavier(factor_type="in", magnitude=6)
        if xavier_magnitude is not None:
            self._matrices = mx.init.Xavier(magnitude=xavier_magnitude)

    def _init_weight(self, name: str, array: Any) -> None:
        if name.endswith(("gamma", *_VARIANCES)):
            array[:] = 1
        elif name.endswith(("bias", "beta", *_MEANS)):
            array[:] = 0
        elif array.ndim > 1:
            self._matrices._init_weight(name, array)
        else:
            mx.nd.random.uniform(-0.07, 0.07, out=array)


def ready(parameter: Any) -> bool:
    return parameter._data is not None


def count(block: Any) -> int:
    used = filter(ready, block.collect_params().values())
    return sum(math.prod(parameter.shape) for parameter in filter(is_counted, used))


def is_counted(parameter: Any) -> bool:
    """Trainable, or the fixed scale or shift of a BatchNorm, which published counts include."""
    fixed_norm = parameter.name.endswith(("gamma", "beta")) and not parameter._differentiable
    return bool(parameter.grad_req != "null" or fixed_norm)


def read_weights(path: str) -> dict[str, Any]:
    try:
        arrays = mx.nd.load(path)
    except mx.MXNetError:
        arrays = None
    if not isinstance(arrays, dict):
        raise CaseError(f"weights: {Path(path).name} is truncated, or is not an MXNet .params file")
    return {name.split(":", 1)[-1]: array for name, array in arrays.items()}


def assign(block: Any, arrays: dict[str, Any], may_keep: set[str]) -> None:
    """Takes files from `save_parameters`, `export` and checkpoints, which each name differently.

    Parameters in `may_keep` stay as they are where the file's do not fit.
    """
    by_place = {item.name: place for place, item in block._collect_params_with_prefix().items()}
    unused = set(arrays)
    for name, parameter in block.collect_params().items():
        spellings = (name, by_place.get(name), name[len(block.prefix) :])
        key = next((key for key in spellings if key in arrays), None)
        unused.discard(key or "")
        if not ready(parameter):
            continue
        if key and arrays[key].shape == parameter.shape:
            parameter.set_data(arrays[key].astype(parameter.dtype))
        elif name not in may_keep:
            given = f"shape {arrays[key].shape}" if key else "none"
            raise CaseError(
                f"the weights do not fit: the model's {by_place.get(name, name)} has shape "
                f"{parameter.shape} and the file has {given}"
            )
    if unused:
        raise CaseError(f"the weights do not fit: the model has no {min(unused)}")


def calibrate(block: Any, train_once: Callable[[], None]) -> None:
    """Sets untrained BatchNorm statistics to those of a batch.

    A pass moves each statistic only part of the way, by a momentum that a graph does not
    show. So one pass starts far away, which reveals the momentum, and the next is scaled up.
    """
    fresh: dict[Any, float] = {
        parameter: float(name.endswith(_VARIANCES))
        for name, parameter in block.collect_params().items()
        if name.endswith(_MEANS + _VARIANCES) and ready(parameter)
    }
    if not fresh or any((item.data().asnumpy() != start).any() for item, start in fresh.items()):
        return

    def after_a_pass(starts: dict[Any, float]) -> list[Any]:
        for parameter, start in starts.items():
            parameter.data()[:] = start
        train_once()
        mx.nd.waitall()
        return [parameter.data().asnumpy().astype("float64") for parameter in starts]

    from_far, from_start = after_a_pass(dict.fromkeys(fresh, _FAR)), after_a_pass(fresh)
    for (parameter, start), far, near in zip(fresh.items(), from_far, from_start):
        momentum = np.median(far - near) / (_FAR - start)
        statistic = start + (near - start) / (1 - momentum) if momentum < 0.9999 else near
        parameter.data()[:] = np.maximum(statistic, 0) if start else statistic
