"""The MXNet engine. Importing this module does not import MXNet."""

from __future__ import annotations

from ..request import Request

MODULES = ("mxnet",)
# With these on, a static graph is profiled in bulk, under joined operator names.
_BULK_EXECUTION = (
    "MXNET_EXEC_BULK_EXEC_TRAIN",
    "MXNET_EXEC_BULK_EXEC_INFERENCE",
    "MXNET_EXEC_BULK_EXEC_MAX_NODE_TRAIN",
)


def variables(request: Request, threads: int) -> dict[str, str]:
    """What MXNet reads as it loads."""
    return dict.fromkeys(_BULK_EXECUTION, "0") if request.purpose == "profile" else {}
