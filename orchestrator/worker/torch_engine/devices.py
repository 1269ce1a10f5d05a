"""This process's device."""

from __future__ import annotations

import contextlib
import os
import platform
from pathlib import Path
from typing import Any

import torch

from ..failures import CaseError
from ..processes import peak_own_mib
from ..request import Request

# Where a device does not tell. It is more than any GPU's today.
ASSUMED_CACHE_BYTES = 128 * 2**20


def configure(request: Request) -> Any:
    torch.backends.cudnn.benchmark = True
    allow_tf32 = request.params.get("dtype", "float32") != "float32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allow_tf32
    if request.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.device_count() < request.device_count:
        raise CaseError("this PyTorch cannot use the GPUs: it is a CPU build, or the driver is old")
    torch.cuda.set_device(request.local_rank)
    return torch.device("cuda", request.local_rank)


def synchronize(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def peak_memory_mib(device: Any) -> float:
    """On a GPU, since it was last asked."""
    if device.type != "cuda":
        return peak_own_mib()
    peak = float(torch.cuda.max_memory_allocated(device) / 2**20)
    torch.cuda.reset_peak_memory_stats(device)
    return peak


def cache_bytes(device: Any) -> int:
    """A GPU's L2 cache, or all the last-level caches of this process's cores."""
    if device.type == "cuda":
        properties = torch.cuda.get_device_properties(device)
        return int(getattr(properties, "L2_cache_size", ASSUMED_CACHE_BYTES))
    caches = {}
    for cpu in os.sched_getaffinity(0):
        for folder in sorted(Path(f"/sys/devices/system/cpu/cpu{cpu}/cache").glob("index*"))[-1:]:
            with contextlib.suppress(OSError):
                kibibytes = int((folder / "size").read_text().strip().rstrip("K"))
                caches[(folder / "shared_cpu_list").read_text()] = kibibytes * 2**10
    return sum(caches.values()) or ASSUMED_CACHE_BYTES


def versions(request: Request) -> dict[str, str]:
    libraries = {"torch": str(torch.__version__), "python": platform.python_version()}
    if request.device == "gpu":
        libraries.update(cuda=str(torch.version.cuda), cudnn=str(torch.backends.cudnn.version()))
    return libraries
