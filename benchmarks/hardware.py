"""`gemm` and `memory_bandwidth` against hand-written loops, in alternating pairs."""

from collections.abc import Iterator
from pathlib import Path

from fidelity import PAIRS, alternate, loop_for

from orchestrator.core.case import Case

_KEYS = ("size", "message_size", "dtype")


def _by_hand(case: Case) -> tuple[str, list[str], dict[str, str]]:
    what = [case.mode, *(case.params[key] for key in _KEYS if key in case.params)]
    command, env = loop_for("kernel.py", "torch", *what)
    return " ".join(map(str, what)), command, env


def run(folder: Path) -> Iterator[str]:
    job = {
        "defaults": {"device": "cpu"},
        "benchmarks": [
            {"mode": "gemm", "dtype": ["float32", "bfloat16"]},
            {"mode": "memory_bandwidth", "message_size": ["256 MiB", "1 GiB"]},
        ],
        "measure": {"repeats": PAIRS},
    }
    yield from alternate(job, "process", folder / "hardware", _by_hand)
