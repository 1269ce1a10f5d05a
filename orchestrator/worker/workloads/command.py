"""Runs a program once on each node, and reads its metrics."""

from __future__ import annotations

import os
import platform
import time
from typing import Any

from .. import processes
from ..child import Child, how_it_ended, with_end_of, words_of, working_folder
from ..failures import CaseError, required
from ..group import Group
from ..network_interface import interface_variables
from ..programs import search_path
from ..readings import from_json, from_output, number_in
from ..request import Request
from ..stepped import SelfTimed, own_timing


class Command(SelfTimed):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._metrics: dict[str, dict[str, Any]] = request.params.get("metrics") or {}
        self._folder, self._path = working_folder(request.code), search_path(request.layer)
        values = {"device_count": request.device_count, "nodes": request.nodes}
        given = {"data": request.params.get("data"), **request.params.get("args", {})}
        self._words = words_of(required(request, "command")[0], {**values, **given})
        for reading in self._metrics.values():  # what an earlier run wrote is not this trial's
            if "file" in reading:
                (self._folder / reading["file"]).unlink(missing_ok=True)

    def describe(self) -> dict[str, Any]:
        return {"versions": {"python": platform.python_version()}}

    def measure(self, group: Group) -> dict[str, Any]:
        foreign = processes.foreign_seconds()
        started, here = group.clock(), time.monotonic()
        child = Child(self._words, self._folder, _variables(self._request, self._path))
        _, status, usage = os.wait4(child.process.pid, 0)
        if code := -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status):
            raise _failure(f"the command {how_it_ended(code)}", child.finish())
        seconds = group.clock() - started
        foreign = processes.foreign_seconds() - foreign
        text = child.finish()
        readings = {name: self._figure(name, text, group) for name in self._metrics}
        # On a GPU, the node's telemetry tells.
        is_on_cpu = self._request.device == "cpu"
        peak_mib = max(group.gather(usage.ru_maxrss / 2**10)) if is_on_cpu else None
        return own_timing([(here, here + seconds)], readings, foreign / seconds, peak_mib)

    def _figure(self, name: str, text: str, group: Group) -> float:
        """From the first node that has it."""
        reading = self._metrics[name]
        if "pattern" in reading:
            given, lack = from_output(text, reading["pattern"])
        else:
            given, lack = from_json(self._folder, reading["file"], reading.get("key", name))
        given = next((value for value in group.gather(given) if value is not None), None)
        if given is None:
            raise _failure(f"the metric {name} is missing: {lack}", text)
        number, is_first = number_in(given), name == next(iter(self._metrics))
        # Verdicts divide by the first. Another may be a count of errors.
        if not (1e-15 < number < 1e15 or (number == 0 and not is_first)):
            raise _failure(
                f"the metric {name} is {str(given)[:40]!r}, not a finite number above 0", text
            )
        return number


def build(request: Request) -> Command:
    return Command(request)


def _variables(request: Request, path: str) -> dict[str, str]:
    """Those that torchrun gives a script, and with PET_ those that it reads itself."""
    master = {"MASTER_ADDR": request.root_address, "MASTER_PORT": request.port + 1}
    place = {"NNODES": request.nodes, "NODE_RANK": request.node_rank, **master}
    place["NPROC_PER_NODE"] = request.device_count
    ours = {
        **place,
        **{f"PET_{name}": value for name, value in place.items()},
        **{"RANK": request.node_rank, "GROUP_RANK": request.node_rank, "WORLD_SIZE": request.nodes},
        **{"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1, "PYTHONUNBUFFERED": 1},
        **interface_variables(request.address),
    }
    return {**{name: str(value) for name, value in ours.items()}, **os.environ, "PATH": path}


def _failure(cause: str, output: str) -> CaseError:
    return CaseError(with_end_of(output, cause))
