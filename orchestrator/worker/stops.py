"""Notices when a trial is stopped from outside: by a signal, a debugger or a frozen container.

A slow step and a stopped process look the same from inside the trial, so its parent watches.
"""

from __future__ import annotations

import os
import time

from .processes import is_stopped, statuses

LOOK_EVERY_SECONDS = 0.1
# Listing a machine's processes costs more than looking at the trial's few.
LIST_EVERY_SECONDS = 1.0
# A busy machine wakes a sleeper within milliseconds. This much later, the watcher was frozen too.
OVERSLEPT_SECONDS = 0.3


class StopWatcher:
    def __init__(self, trial: int) -> None:
        # Each stop's start and end.
        self.stops: list[list[float]] = []
        self._members, self._was_stopped = {trial}, False
        self._looked = self._listed = time.monotonic()

    def look(self, paused: set[int]) -> None:
        """Call it every `LOOK_EVERY_SECONDS`, with the processes that the parent paused itself."""
        now = time.monotonic()
        if self._was_stopped or now - self._looked > LOOK_EVERY_SECONDS + OVERSLEPT_SECONDS:
            if self.stops and self.stops[-1][1] == self._looked:
                self.stops[-1][1] = now
            else:
                self.stops.append([self._looked, now])
        self._looked = now
        if now - self._listed > LIST_EVERY_SECONDS:
            self._members, self._listed = {pid for pid, _ in statuses(os.getsid(0))}, now
        self._was_stopped = any(map(is_stopped, self._members - paused))
