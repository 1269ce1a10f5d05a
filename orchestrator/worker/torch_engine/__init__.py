"""The PyTorch engine."""

from __future__ import annotations

import importlib
import os

from ..request import Request
from ..workload import Workload

PROCESS_PER_DEVICE = True


def load(request: Request) -> None:
    # PyTorch reads its variables as it loads.
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", os.environ["OMP_NUM_THREADS"])
    importlib.import_module(".workload", __name__).models.import_library(request)


def build(request: Request) -> Workload:
    load(request)
    from .all_reduce import AllReduce
    from .workload import TorchWorkload

    return AllReduce(request) if request.model == "all_reduce" else TorchWorkload(request)
