"""The worker's line to its owner: standard output, moved out of a model's reach."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
from typing import Callable, NoReturn, TextIO

from .helpers import stop_helpers

_replying = threading.Lock()


def take_stdout() -> TextIO:
    """Keeps the real stdout for the reply; whatever else prints goes to the log."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    return replies


def failing(replies: TextIO) -> Callable[[str], None]:
    """A function that ends the trial with a failure's reply."""
    return lambda reply: reply_and_exit(replies, reply, 1)


def reply_and_exit(replies: TextIO, reply: str, code: int) -> NoReturn:
    _replying.acquire()  # for good: the first reply is the only one
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    print(reply, file=replies, flush=True)
    stop_helpers()
    os._exit(code)
