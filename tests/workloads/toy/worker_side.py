"""Sleeps. The variable EXTRA_MS stands for slower hardware."""

import os
import time

from ..request import Request
from ..stepped import Stepped


class Sleep(Stepped):
    work = 1

    def __init__(self, request: Request) -> None:
        self._ms = request.params["sleep_ms"] + float(os.environ.get("EXTRA_MS", 0))

    def step(self) -> None:
        time.sleep(self._ms / 1000)

    def synchronize(self) -> None:
        pass

    def verify(self) -> None:
        pass


def build(request: Request) -> Sleep:
    return Sleep(request)
