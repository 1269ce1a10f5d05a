"""The PyTorch engine."""

from __future__ import annotations

import os

from ..request import Request
from ..workload import Workload

PROCESS_PER_DEVICE = True


def build(request: Request) -> Workload:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", os.environ["OMP_NUM_THREADS"])
    # PyTorch reads its variables as it loads.
    from .all_reduce import AllReduce
    from .workload import TorchWorkload

    return AllReduce(request) if request.model == "all_reduce" else TorchWorkload(request)
