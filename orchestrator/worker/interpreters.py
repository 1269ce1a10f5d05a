"""The parent's trial processes: each a fresh Python, started ahead of its turn where possible.

Importing an engine takes seconds, during which a device would stand idle. So the next trial's
interpreter starts up while the current trial warms up. It is paused before any timed window opens,
and stays paused while the worker is idle, since another worker may then be timing on these cores.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from .processes import descendants, is_running
from .startup import Startup
from .workloads import parse_request

# One for each recent startup, since the next trial is not known. Each holds an engine in memory.
MAX_WAITING = 4
# A process in the middle of a disk read stops only when that ends.
MAX_PAUSING_SECONDS = 0.2


class Interpreter:
    """It has an empty folder of its own for its working directory and TMPDIR."""

    def __init__(self, similar: dict[str, Any], temporary: str) -> None:
        self.startup = Startup.of(parse_request(similar))
        self.scratch = tempfile.mkdtemp(dir=temporary)
        self.paused: set[int] = set()
        env = {**os.environ, "TMPDIR": self.scratch}
        # A container's HOME is its /tmp, where engines keep caches that no later trial may find.
        if env.get("HOME") == temporary:
            env["HOME"] = self.scratch
        self.channel, theirs = socket.socketpair()
        os.chdir(self.scratch)
        with theirs:
            command = [sys.executable, str(Path(__file__).parent), "--trial"]
            as_stdin = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            self.pid = os.posix_spawn(sys.executable, command, env, file_actions=as_stdin)
        os.chdir(temporary)
        self.send(json.dumps(similar).encode() + b"\n")

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # its exit status will tell why
            self.channel.sendall(message)

    def pause(self) -> None:
        """With the other ranks that it has started, and any that they start meanwhile."""
        while not self.paused or not self.paused >= descendants(self.pid):
            running = descendants(self.pid) - self.paused
            _signal(running, signal.SIGSTOP)
            self.paused |= running
            deadline = time.monotonic() + MAX_PAUSING_SECONDS
            while any(map(is_running, running)) and time.monotonic() < deadline:
                time.sleep(0.001)

    def resume(self) -> None:
        _signal(self.paused, signal.SIGCONT)
        self.paused = set()

    def discard(self) -> None:
        """For one that has ended. The parent kills any that has not as a leftover."""
        self.channel.close()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Interpreters:
    def __init__(self, temporary: str) -> None:
        self._temporary = temporary
        # The most recently started is last.
        self.waiting: list[Interpreter] = []

    def take(self, request: dict[str, Any]) -> Interpreter:
        startup = Startup.of(parse_request(request))
        for interpreter in self.waiting:
            if interpreter.startup == startup:
                self.waiting.remove(interpreter)
                if not os.waitpid(interpreter.pid, os.WNOHANG)[0]:
                    interpreter.resume()
                    return interpreter
                interpreter.discard()
                break
        return Interpreter(request, self._temporary)

    def start_up(self, similar: dict[str, Any]) -> None:
        """Starts one for a trial like this, and lets those go on that have not finished."""
        if len(self.waiting) == MAX_WAITING:
            oldest = self.waiting.pop(0)
            _signal(descendants(oldest.pid), signal.SIGKILL)
            oldest.discard()
        for interpreter in self.waiting:
            interpreter.resume()
        self.waiting.append(Interpreter(similar, self._temporary))

    def pause(self) -> None:
        for interpreter in self.waiting:
            if not interpreter.paused:
                interpreter.pause()

    def paused(self) -> set[int]:
        return {pid for interpreter in self.waiting for pid in interpreter.paused}


def _signal(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
