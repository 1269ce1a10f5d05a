"""What a case's `dtype` means for PyTorch's weights and for its arithmetic."""

from __future__ import annotations

from typing import Any

import torch

from ..workloads.network import NetworkRequest


def weights_dtype(request: NetworkRequest) -> Any:
    """In float8, the weights outside the linear layers are served in bfloat16."""
    if request.dtype == "float8" and not request.has_backward:
        return torch.bfloat16
    return {"float16": torch.float16, "bfloat16": torch.bfloat16}.get(request.dtype, torch.float32)


def autocast_dtype(request: NetworkRequest) -> Any:
    """None unless the precision is mixed. All GPUs have float16, and CPUs only bfloat16."""
    if request.dtype == "amp":
        return torch.float16 if request.device == "gpu" else torch.bfloat16
    if request.dtype == "amp_bfloat16" or (request.dtype == "float8" and request.has_backward):
        return torch.bfloat16
    return None


def compute_dtype(request: NetworkRequest) -> Any:
    return autocast_dtype(request) or weights_dtype(request)
