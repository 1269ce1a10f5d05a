"""Copies between the host's memory and a GPU's. Its work is the bytes that cross the link."""

from __future__ import annotations

from ..failures import required
from ..request import Request
from ..torch_engine.microbenchmark import Copy


def build(request: Request) -> Copy:
    direction, host_memory = required(request, "direction", "host_memory")
    copy = Copy(request)
    on_host = copy.buffers("cpu", pinned=host_memory == "pinned")
    on_device = copy.buffers(copy.device)
    if direction == "to_device":
        copy.add_route(on_host, on_device)
    else:
        copy.add_route(on_device, on_host)
    copy.work = copy.bytes * request.ranks
    return copy
