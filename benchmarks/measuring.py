"""What the benchmarks share: timing a command, and a line against a target."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.choices import RuntimeName
from orchestrator.core.engines import ENGINES
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import install
from orchestrator.report.words import figure

TIMED_ENGINES = ("mxnet", "torch")
HERE = Path(__file__).resolve().parent
ORCHESTRATE = Path(sys.executable).with_name("orchestrate")
RUNTIMES: tuple[RuntimeName, ...] = ("process", "docker")


class Timed(NamedTuple):
    seconds: float
    peak_mb: float
    output: str


def timed(command: Sequence[object], folder: Path, env: Mapping[str, str] | None = None) -> Timed:
    with tempfile.TemporaryFile("w+") as said, tempfile.TemporaryFile("w+") as complaints:
        started = time.perf_counter()
        child = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdout=said,
            stderr=complaints,
        )
        _, child.returncode, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        said.seek(0)
        complaints.seek(0)
        if child.returncode:
            sys.exit(f"{command} failed:\n{said.read()[-2000:]}{complaints.read()[-2000:]}")
        return Timed(seconds, usage.ru_maxrss * 1024 / 1e6, said.read())


def python_with(engine: str) -> tuple[Path, dict[str, str]]:
    """The pinned environment's Python, and the variables that it needs."""
    folder = install(ENVIRONMENTS[ENGINES[engine].builds["cpu"][0].name], print)
    return folder / "bin" / "python", {"LD_LIBRARY_PATH": str(folder / "native")}


def judged(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'MISSED'}"


def against(what: str, ours: float, baseline: float, unit: str, most: float) -> str:
    figures = f"{figure(ours)} against {figure(baseline)} {unit}, {ours / baseline:.3f}×"
    return judged(f"{what}: {figures}, at most {most:g}×", ours <= most * baseline)
