"""A trial's line to the process that started it: requests come in, and a few words go back."""

from __future__ import annotations

import os
from typing import BinaryIO

# The trial's first step is near, so the next trial's interpreter may start up beside it.
WARMING = b"w"
# A timed window is near. The answer comes once nothing else of the worker runs.
QUIET = b"q"

_requests: BinaryIO | None = None
_is_parent = False


def connect(is_parent: bool) -> None:
    """Moves standard input out of a model's reach. Only a parent answers, and rank 0 does not."""
    global _requests, _is_parent
    _requests, _is_parent = os.fdopen(os.dup(0), "rb"), is_parent
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


def next_request() -> str:
    assert _requests
    line = _requests.readline()
    if not line:  # the owner has gone
        os._exit(0)
    return line.decode()


def allow_startups() -> None:
    if _requests and _is_parent:
        os.write(_requests.fileno(), WARMING)


def pause_startups() -> None:
    if _requests and _is_parent:
        os.write(_requests.fileno(), QUIET)
        _requests.read(1)
