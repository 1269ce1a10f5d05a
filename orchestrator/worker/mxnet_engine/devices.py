"""This process's devices."""

from __future__ import annotations

import platform
from typing import Any

import mxnet as mx
import numpy as np

from ..failures import CaseError
from ..processes import peak_own_mib
from ..request import Request


def contexts(request: Request) -> list[Any]:
    if request.device == "cpu":
        return [mx.cpu(index) for index in range(request.device_count)]
    if mx.context.num_gpus() < request.device_count:
        raise CaseError("this MXNet cannot use the GPUs: it is a CPU build, or CUDA did not start")
    return [mx.gpu(index) for index in range(request.device_count)]


def peak_memory_mib(devices: list[Any]) -> float:
    """MXNet keeps no count, but its pool gives nothing back, so what is in use is the peak."""
    if devices[0].device_type == "cpu":
        return peak_own_mib()
    sizes = (mx.context.gpu_memory_info(device.device_id) for device in devices)
    return float(max(total - free for free, total in sizes) / 2**20)


def versions() -> dict[str, str]:
    return {"mxnet": mx.__version__, "numpy": np.__version__, "python": platform.python_version()}
