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
    """GNU time starts it, since a child of this process would inherit our own peak of memory."""
    with (
        tempfile.TemporaryFile("w+") as said,
        tempfile.TemporaryFile("w+") as complaints,
        tempfile.NamedTemporaryFile("r") as peak_kib,
    ):
        words = ["time", "--format=%M", f"--output={peak_kib.name}", *map(str, command)]
        variables = {**os.environ, **(env or {})}
        started = time.perf_counter()
        done = subprocess.run(words, cwd=folder, env=variables, stdout=said, stderr=complaints)
        seconds = time.perf_counter() - started
        said.seek(0)
        complaints.seek(0)
        if done.returncode:
            sys.exit(f"{command} failed:\n{said.read()[-2000:]}{complaints.read()[-2000:]}")
        return Timed(seconds, int(peak_kib.read()) * 1024 / 1e6, said.read())


def python_with(engine: str) -> tuple[Path, dict[str, str]]:
    """The pinned environment's Python, and the variables that it needs."""
    folder = install(ENVIRONMENTS[ENGINES[engine].builds["cpu"][0].name], print)
    return folder / "bin" / "python", {"LD_LIBRARY_PATH": str(folder / "native")}


def judged(text: str, met: bool) -> str:
    return f"{text}: {'met' if met else 'MISSED'}"


def against(what: str, ours: float, baseline: float, unit: str, most: float) -> str:
    figures = f"{figure(ours)} against {figure(baseline)} {unit}, {ours / baseline:.3f}×"
    return judged(f"{what}: {figures}, at most {most:g}×", ours <= most * baseline)
