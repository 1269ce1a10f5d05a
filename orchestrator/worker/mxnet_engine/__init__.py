"""The MXNet engine."""

from __future__ import annotations

import importlib
import os

from ..request import Request
from ..workload import Workload
from .servers import start_servers

PROCESS_PER_DEVICE = False
# With these on, a static graph is profiled in bulk, under joined operator names.
_BULK_EXECUTION = (
    "MXNET_EXEC_BULK_EXEC_TRAIN",
    "MXNET_EXEC_BULK_EXEC_INFERENCE",
    "MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN",
)


def load(request: Request) -> None:
    importlib.import_module(".workload", __name__)


def build(request: Request) -> Workload:
    if request.purpose == "profile":
        os.environ.update(dict.fromkeys(_BULK_EXECUTION, "0"))
    if request.kvstore.startswith("dist") and request.mode in ("training", "kvstore"):
        start_servers(request)
    from .workload import MxnetWorkload  # MXNet reads its variables as it loads

    return MxnetWorkload(request)
