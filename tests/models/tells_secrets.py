"""Prints what it was given, as careless code does. A hash shows that each arrived whole."""

import hashlib
import os
import sys
from pathlib import Path


def net(url, engine="mxnet", fail=False):
    given = [os.environ[name] for name in ("HF_TOKEN", "LICENCE", "https_proxy", "CACHE")] + [url]
    print(given, "GOT", hashlib.sha256(" ".join(given).encode()).hexdigest())
    assert not any(one in Path("/proc/self/cmdline").read_text() for one in given)
    if fail:
        sys.exit(f"could not log in with {given}")
    if engine == "torch":
        from for_torch import dense
    else:
        from small import dense
    return dense()
