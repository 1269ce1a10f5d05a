"""Copies within one device's memory. Its work is the bytes read and written."""

from __future__ import annotations

from ..request import Request
from ..torch_engine.microbenchmark import Copy


def build(request: Request) -> Copy:
    copy = Copy(request)
    copy.add_route(copy.buffers(copy.device), copy.buffers(copy.device))
    copy.work = 2 * copy.bytes * request.ranks
    return copy
