"""This process's device."""

from __future__ import annotations

import platform
from typing import Any

import torch

from ..failures import CaseError
from ..request import Request


def configure(request: Request) -> Any:
    torch.backends.cudnn.benchmark = True
    allow_tf32 = request.dtype != "float32"
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allow_tf32
    if request.device == "cpu":
        return torch.device("cpu")
    if torch.cuda.device_count() < request.device_count:
        raise CaseError("this PyTorch cannot use the GPUs: it is a CPU build, or the driver is old")
    torch.cuda.set_device(request.local_rank)
    return torch.device("cuda", request.local_rank)


def wait(device: Any) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def versions(request: Request) -> dict[str, str]:
    found = {"torch": str(torch.__version__), "python": platform.python_version()}
    if request.device == "gpu":
        found.update(cuda=str(torch.version.cuda), cudnn=str(torch.backends.cudnn.version()))
    return found
