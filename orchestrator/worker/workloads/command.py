"""Runs a program once on each node, and reads its metrics."""

from __future__ import annotations

import json
import os
import platform
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import IO, Any

from .. import processes
from ..failures import CaseError, required
from ..group import Group
from ..network_interface import interface_variables
from ..programs import search_path
from ..readings import from_json, from_output, number_in
from ..request import Request
from ..stepped import SelfTimed

# As in workloads/command.py, which checks them.
_PLACEHOLDER = re.compile(r"\{(\{\w+\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# Patterns are looked for in this much of the end of the output.
MAX_OUTPUT_BYTES = 64 * 2**20
LINES_QUOTED, CHARACTERS_QUOTED = 3, 350
COPY_EVERY_SECONDS = 0.2


class Command(SelfTimed):
    def __init__(self, request: Request) -> None:
        self._request = request
        self._metrics: dict[str, dict[str, Any]] = request.params.get("metrics") or {}
        self._folder = Path(tempfile.mkdtemp()) / "work"
        self._folder.mkdir()
        if request.code:
            shutil.copytree(request.code, self._folder, dirs_exist_ok=True)
        self._words, self._path = _words(request), search_path(request.layer)
        for reading in self._metrics.values():  # what an earlier run wrote is not this trial's
            if "file" in reading:
                (self._folder / reading["file"]).unlink(missing_ok=True)

    def describe(self) -> dict[str, Any]:
        return {"versions": {"python": platform.python_version()}}

    def measure(self, group: Group) -> dict[str, Any]:
        program = _program(self._words[0], self._folder, self._path)
        with tempfile.TemporaryFile() as output:
            foreign = processes.foreign_seconds()
            started, here = group.clock(), time.monotonic()
            code, peak_mib = self._run([*program, *self._words[1:]], output)
            text = _read(output)
        if code:
            how = (
                f"exited with code {code}"
                if code > 0
                else f"was ended by {signal.strsignal(-code)}"
            )
            raise _failure(f"the command {how}", text)
        seconds = group.clock() - started
        foreign = max(0, processes.foreign_seconds() - foreign)
        readings = {name: self._figure(name, text, group) for name in self._metrics}
        return {
            **{"steps": 1, "work": 1, "seconds": seconds, "windows": [(here, here + seconds)]},
            **{"warmup_steps": 0, "steady": None, "latency_ms": None, "epochs": []},
            "data_wait_seconds": None,
            "readings": readings,
            "foreign_cores": foreign / seconds if seconds >= processes.MIN_SECONDS else None,
            # On a GPU, the node's telemetry tells.
            "peak_memory_mib": max(group.gather(peak_mib))
            if self._request.device == "cpu"
            else None,
        }

    def _run(self, words: list[str], output: IO[bytes]) -> tuple[int, float]:
        """Returns its exit code, and the peak size of its largest process in MiB."""
        try:
            child = subprocess.Popen(
                words,
                cwd=self._folder,
                env=_variables(self._request, self._path),
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        except OSError as error:
            raise CaseError(f"{self._words[0]} cannot be run: {error.strerror}") from None
        ended = threading.Event()
        copier = threading.Thread(target=_copy_to_log, args=(output.fileno(), ended))
        copier.start()
        _, status, usage = os.wait4(child.pid, 0)
        ended.set()
        copier.join()
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return code, usage.ru_maxrss / 2**10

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


def _words(request: Request) -> list[str]:
    """The line is split first, so that a value stays within its word whatever it holds."""
    (line,) = required(request, "command")
    values = {
        **{"device_count": request.device_count, "nodes": request.nodes},
        "data": request.params.get("data"),
        **request.params.get("args", {}),
    }

    def filled(match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        value = values[match[2]]
        return value if isinstance(value, str) else json.dumps(value)

    return [_PLACEHOLDER.sub(filled, word) for word in shlex.split(line)]


def _program(name: str, folder: Path, path: str) -> list[str]:
    own = folder / name
    if own.is_file() and folder in own.resolve().parents:
        if name.endswith(".py"):
            return [sys.executable, str(own)]
        own.chmod(0o755)
        return [str(own)]
    if not shutil.which(name, path=path):
        raise CaseError(
            f"there is no program {name} where the trial runs; add its package to requirements, "
            "name an image that has it, or add python: python3 to use the node's own"
        )
    return [name]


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


def _copy_to_log(source: int, ended: threading.Event) -> None:
    """As it comes, so that a trial which times out has its output."""
    offset, is_last = 0, False
    while not is_last:
        is_last = ended.wait(COPY_EVERY_SECONDS)
        size = os.fstat(source).st_size
        while offset < size:
            chunk = os.pread(source, 2**16, offset)
            sys.stderr.buffer.write(chunk)
            offset += len(chunk)
        sys.stderr.flush()


def _read(output: IO[bytes]) -> str:
    size = os.fstat(output.fileno()).st_size
    start = max(0, size - MAX_OUTPUT_BYTES)
    text = os.pread(output.fileno(), size - start, start).decode(errors="replace")
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def _failure(cause: str, output: str) -> CaseError:
    lines = [line.strip() for line in output[-10_000:].splitlines() if re.search(r"\w", line)]
    end = " | ".join(lines[-LINES_QUOTED:])[-CHARACTERS_QUOTED:]
    return CaseError(
        f"{cause}. Its output ends: {end}" if end else f"{cause}, and it printed nothing"
    )
