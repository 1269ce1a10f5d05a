"""Prints what its process was born with, and leaves things behind."""

import ctypes
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import mxnet as mx
import numpy as np
from small import dense


def _born():
    ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def net(leave=False, hang=False, stale=None):
    if stale and Path(stale).exists():  # as a container that has lost its GPUs
        Path(stale).unlink()
        raise sys.modules["_orchestrate_worker.failures"].NodeError("it sees no GPU")

    mx.nd.dot(mx.nd.ones((500, 500)), mx.nd.ones((500, 500))).exp().wait_to_read()
    np.ones((500, 500)) @ np.ones((500, 500))
    seen = {
        "pid": os.getpid(),
        "parent": os.getppid(),
        # Drawn anew by each Python that starts, as its memory layout is.
        "hash_seed": hash("text"),
        "age": time.clock_gettime(time.CLOCK_BOOTTIME) - _born(),
        "host": os.uname().nodename,
        "nice": os.nice(0),
        "openmp": ctypes.CDLL("libgomp.so.1").omp_get_max_threads(),
        "threads": len(list(Path("/proc/self/task").iterdir())),
        "found": [path.name for path in Path(os.environ["TMPDIR"]).iterdir()],
        "tmpdir": os.environ["TMPDIR"],
        "home": os.environ["HOME"],
    }
    Path(os.environ["TMPDIR"], "left-behind").touch()
    if leave:
        sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
        seen["daemon"] = subprocess.Popen(sleeper, start_new_session=True).pid
    print("ORIGIN", json.dumps(seen))
    if hang:
        ballast = b"x" * 2**29
        time.sleep(len(ballast))
    return dense()
