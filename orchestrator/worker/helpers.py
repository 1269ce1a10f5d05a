"""Processes that a worker needs beside itself. They end with it, and it with them."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
from typing import Callable

_started: list[subprocess.Popen[bytes]] = []


def start_helper(
    what: str,
    arguments: list[str],
    env: dict[str, str],
    on_failure: Callable[[str], None] | None = None,
) -> Callable[[str], None]:
    """Runs this Python, and returns a function that sends it a request.

    Nothing times out in a kvstore or a collective, so a helper's death must end the worker.
    A helper that is itself a worker has its reply passed to `on_failure`, unless that is ok.
    """
    helper = subprocess.Popen(
        [sys.executable, *arguments],
        env={**os.environ, **env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE if on_failure else None,
    )
    _started.append(helper)

    def watch() -> None:
        reply = helper.stdout.readline().decode().strip() if helper.stdout else ""
        if on_failure and reply.endswith("}") and json.loads(reply)["status"] != "ok":
            on_failure(reply)
        code = helper.wait()
        if code and helper in _started:
            print(f"{what} ended with code {code}", file=sys.stderr, flush=True)
            stop_helpers()
            if code in (-signal.SIGKILL, -signal.SIGTERM):
                os.kill(os.getpid(), signal.SIGKILL)
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

    def send(request: str) -> None:
        assert helper.stdin
        helper.stdin.write(json.dumps(json.loads(request)).encode() + b"\n")  # as one line
        helper.stdin.flush()

    return send


def stop_helpers() -> None:
    while _started:
        _started.pop().kill()
    if "multiprocessing" in sys.modules:
        for loader in sys.modules["multiprocessing"].active_children():
            loader.kill()
