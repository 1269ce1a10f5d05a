"""The scheduler and servers of a distributed kvstore: one server on each node."""

from __future__ import annotations

import os

from ..helpers import start_helper
from ..workloads.network import NetworkRequest


def start_servers(request: NetworkRequest) -> None:
    """For a distributed kvstore, before it is made. In these roles, importing MXNet serves."""
    if not request.kvstore.startswith("dist"):
        return
    os.environ.pop("PORT", None)  # MXNet would take it for its own
    os.environ.update(
        DMLC_ROLE="worker",
        DMLC_NUM_WORKER=str(request.nodes),
        DMLC_NUM_SERVER=str(request.nodes),
        DMLC_PS_ROOT_URI=request.root_address,
        DMLC_PS_ROOT_PORT=str(request.port + 1),
        # Otherwise it binds the first interface, which may be a public one.
        DMLC_NODE_HOST=request.address,
    )
    for role in ("server",) if request.node_rank else ("server", "scheduler"):
        env = {"DMLC_ROLE": role, "CUDA_VISIBLE_DEVICES": ""}
        start_helper(f"the kvstore's {role}", ["-c", "import mxnet"], env)
