"""The PyTorch engine."""

from __future__ import annotations

import os

from ..request import Request
from ..workload import Workload

PROCESS_PER_DEVICE = True


def build(request: Request) -> Workload:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", os.environ["OMP_NUM_THREADS"])
    from .workload import TorchWorkload  # PyTorch reads its variables as it loads

    return TorchWorkload(request)
