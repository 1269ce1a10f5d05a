"""Notices when a trial is stopped from outside: by a signal, a debugger or a frozen container.

A slow step and a stopped process look the same from inside the trial, so its parent watches.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time

from .processes import status_of, statuses

LOOK_EVERY_SECONDS = 0.1
# Listing a machine's processes costs more than looking at the trial's few.
LIST_EVERY_SECONDS = 1.0
# A busy machine wakes a sleeper within milliseconds. This much later, the watcher was frozen too.
OVERSLEPT_SECONDS = 0.3
# By a signal, and by a debugger.
_STOPPED = (b"T", b"t")


def wait_and_watch(trial: int) -> tuple[int, list[list[float]]]:
    """Waits for the trial to end. Returns its exit status, and each stop's start and end."""
    stops: list[list[float]] = []
    members, was_stopped = [trial], False
    looked = listed = time.monotonic()
    # SIGCHLD ends the sleep at once when the trial itself ends, stops or goes on.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
    try:
        while True:
            ended, status = os.waitpid(trial, os.WNOHANG)
            if not ended:
                signal.sigtimedwait({signal.SIGCHLD}, LOOK_EVERY_SECONDS)
            now = time.monotonic()
            if was_stopped or now - looked > LOOK_EVERY_SECONDS + OVERSLEPT_SECONDS:
                if stops and stops[-1][1] == looked:
                    stops[-1][1] = now
                else:
                    stops.append([looked, now])
            if ended:
                return status, stops
            looked = now
            if now - listed > LIST_EVERY_SECONDS:
                members, listed = [pid for pid, _ in statuses(os.getsid(0))], now
            was_stopped = any(map(_is_stopped, members))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _is_stopped(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return status_of(pid)[0] in _STOPPED
    return False
