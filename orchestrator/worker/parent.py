"""Starts a process for each request on standard input, for as long as trials succeed.

This keeps a container alive across trials, and lets a trial be forked with its engine imported.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from . import forking
from .main import trial
from .processes import statuses
from .request import Request
from .stops import wait_and_watch

# Written to both streams when nothing of a trial is left.
IDLE = b"\0idle\n"
# After a reply, it begins the line that says when the trial was stopped.
STOPS = "\0stops "
# In place of a request: become a new parent. Input is not buffered, so what follows is kept.
RENEW = b"renew\n"
_COMMAND = [sys.executable, str(Path(__file__).parent)]
_SET_CHILD_SUBREAPER = 36


def serve() -> None:
    _die_with_owner()
    at_first = dict(os.environ)
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    temporary = tempfile.gettempdir()
    # A container's HOME is its /tmp, where engines keep caches that no later trial may find.
    places = ["TMPDIR", *["HOME"] * (os.environ.get("HOME") == temporary)]
    for line in sys.stdin.buffer.raw:  # type: ignore[union-attr]
        if line == RENEW:
            os.chdir(temporary)
            os.execve(sys.executable, _COMMAND, at_first)
        scratch = tempfile.mkdtemp(dir=temporary)
        os.chdir(scratch)
        os.environ.update(dict.fromkeys(places, scratch))
        request, copies = json.loads(line), tempfile.mkdtemp(dir=temporary)
        request["model"] = _own_copy(Request(**request), Path(copies))
        pid = _start(json.dumps(request))
        signal.signal(signal.SIGTERM, _stop)
        status, stops = wait_and_watch(pid)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _kill_leftovers()
        for folder in (scratch, copies):
            shutil.rmtree(folder, ignore_errors=True)
        if status:
            killed = os.WIFSIGNALED(status)
            os._exit(128 + os.WTERMSIG(status) if killed else os.WEXITSTATUS(status))
        if stops:
            print(STOPS + json.dumps(stops), flush=True)
        for stream in (2, 1):
            os.write(stream, IDLE)


def _own_copy(request: Request, folder: Path) -> str:
    """The request's model in a copy of its folder, so what it writes reaches no later trial."""
    if not request.model_file:
        return request.model
    shared = Path(request.model_file).parent
    if not os.access(shared, os.W_OK):  # as in a container
        return request.model
    shutil.copytree(shared, folder / shared.name)
    return str(folder / shared.name) + request.model[len(str(shared)) :]


def _start(line: str) -> int:
    request = Request(**json.loads(line))
    if request.fork and forking.get_ready(request):
        pid = forking.fork()
        if not pid:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            tempfile.tempdir = None
            trial(line, forked=True)
        return pid
    # Not as an argument, where every user of the machine could read its token.
    with tempfile.TemporaryFile("w+", dir=".") as file:
        file.write(line)
        file.seek(0)
        as_stdin = [(os.POSIX_SPAWN_DUP2, file.fileno(), 0)]
        return os.posix_spawn(sys.executable, [*_COMMAND, "-"], os.environ, file_actions=as_stdin)


def _die_with_owner() -> None:
    """When the owner's end of standard input closes, this process and its trial are killed.

    The watcher is a process that is nobody's child here, so that it is not taken for a leftover.
    """
    if os.getpgrp() != os.getpid():
        os.setsid()
    if os.fork():
        os.wait()
        return
    if not os.fork():
        os.closerange(1, 64)
        hang_up = select.poll()
        hang_up.register(0, select.POLLRDHUP)
        hang_up.poll()
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _stop(number: int, _: object) -> None:
    """Ends after its trial, so that whoever waits for this process has waited for that too."""
    _kill_leftovers()
    os._exit(128 + number)


def _kill_leftovers() -> None:
    """A trial's orphans become our children. When none is left, its devices are free."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for pid, fields in statuses():
                    if int(fields[1]) == os.getpid():
                        os.kill(pid, signal.SIGKILL)
                os.wait()
