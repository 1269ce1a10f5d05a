"""The worker's side of each workload.

A mode is run by the module of its name, whose `build(request)` returns a `Stepped` or a
`SelfTimed`.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

from ..failures import CaseError
from ..request import Request
from ..stepped import SelfTimed, Stepped

# Modes that share a module.
_MODULES = {
    **dict.fromkeys(("inference", "training", "forward_backward", "prefill", "decode"), "network"),
    **dict.fromkeys(("all_reduce", "all_gather", "reduce_scatter", "all_to_all"), "collectives"),
}
# With PyTorch, every other mode has a process for each device.
_IN_ONE_PROCESS = ("peer_transfer", "command", "serving")
# They run in an engine's environment, and start a program there.
_WITHOUT_ENGINE = ("command", "serving")


def parse_request(keys: dict[str, Any]) -> Request:
    """Fills in what a request that was typed by hand may leave out."""
    if "mode" not in keys and "model" not in keys:
        raise ValueError("it names neither a model nor a mode")
    mode = "all_reduce" if keys.get("model") == "all_reduce" else keys.get("mode", "inference")
    has_mxnet = _MODULES.get(mode, mode) in ("network", "kvstore")
    model = str(keys.get("model"))
    has_mxnet = has_mxnet and not (model.startswith("hf:") or model.endswith(".pt2"))
    request = Request.from_keys({"engine": "mxnet" if has_mxnet else "torch", **keys, "mode": mode})
    if request.engine == "torch" and mode not in _IN_ONE_PROCESS:
        request.processes = request.device_count
    request.uses_engine = mode not in _WITHOUT_ENGINE
    return request


def build(request: Request) -> Stepped | SelfTimed:
    if request.client:  # for this process alone, so that a server keeps its own versions
        sys.path.insert(0, request.client)
        sys.dont_write_bytecode = True
    name = f"{__name__}.{_MODULES.get(request.mode, request.mode)}"
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise CaseError(f"this worker has no mode {request.mode}") from None
    workload: Stepped | SelfTimed = module.build(request)
    return workload
