"""Prints what its process may do, for the log."""

import json
import os
from pathlib import Path

from small import dense


def net():
    status = dict(
        line.split(":\t", 1) for line in Path("/proc/self/status").read_text().splitlines()
    )
    seen = {
        "uid": os.getuid(),
        "capabilities": int(status["CapBnd"], 16),
        "no_new_privileges": status["NoNewPrivs"],
        "networks": [
            line.split(":")[0].strip()
            for line in Path("/proc/net/dev").read_text().splitlines()[2:]
        ],
        "read_only": [bool(os.statvfs(path).f_flag & os.ST_RDONLY) for path in ("/", __file__)],
        "shared_mib": os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize // 2**20,
    }
    print("SEEN", json.dumps(seen))
    return dense()


def greedy():
    return b"x" * 2**30
