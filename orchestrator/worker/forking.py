"""Forks a trial from a process that has imported its engine and has run nothing."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import time
from pathlib import Path

from .main import configure, engine_of
from .request import Request

# Unlike a CDLL, it keeps the GIL during a call.
_LIBC = ctypes.PyDLL(None, use_errno=True)
_ready: bool | None = None


def get_ready(request: Request) -> bool:
    """Imports the engine for the first request. False if a fork would not equal a fresh start."""
    global _ready
    if _ready is None:
        _ready = False
        with contextlib.suppress(Exception):  # a fresh trial meets the same error, and reports it
            _ready = hasattr(_LIBC, "_Fork") and _import_with_no_threads(request)
    return _ready


def _import_with_no_threads(request: Request) -> bool:
    configure(request)
    engine_of(request).load(request)
    # OpenBLAS starts its threads as it loads, and again when it next needs them.
    mapped = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    for path in mapped:
        if "openblas" in Path(path).name:
            ctypes.CDLL(path).blas_thread_shutdown_()
    for _ in range(200):  # a thread that has been joined is still listed for a moment
        if len(list(Path("/proc/self/task").iterdir())) == 1:
            return True
        time.sleep(0.005)
    return False


def fork() -> int:
    """With glibc's `_Fork` (2.34 on), which runs no library's fork handlers.

    MXNet's handler takes a child for a data loader, and leaves it one thread to compute with.
    """
    sys.stdout.flush()
    sys.stderr.flush()
    python = ctypes.pythonapi
    python.PyOS_BeforeFork()
    pid = int(_LIBC._Fork())
    (python.PyOS_AfterFork_Parent if pid else python.PyOS_AfterFork_Child)()
    if pid < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return pid
