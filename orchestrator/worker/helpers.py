"""Processes that a worker needs beside itself. They end with it, and it with them."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading

_started: list[subprocess.Popen[bytes]] = []


def start_helper(what: str, arguments: list[str], env: dict[str, str]) -> None:
    """Runs this Python. Nothing times out in a kvstore, so its death must end the worker."""
    helper = subprocess.Popen([sys.executable, *arguments], env={**os.environ, **env})
    _started.append(helper)

    def watch() -> None:
        code = helper.wait()
        if code and helper in _started:
            print(f"{what} ended with code {code}", file=sys.stderr, flush=True)
            if code in (-signal.SIGKILL, -signal.SIGTERM):
                os.kill(os.getpid(), signal.SIGKILL)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def stop_helpers() -> None:
    while _started:
        _started.pop().kill()
    if "multiprocessing" in sys.modules:
        for loader in sys.modules["multiprocessing"].active_children():
            loader.kill()
