"""How long a device stands idle between trials, and what a sweep of tiny trials costs."""

import itertools
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from measuring import HERE, ORCHESTRATE, RUNTIMES, TIMED_ENGINES, against, python_with, timed

MODELS = HERE / "by_hand" / "models.py"
TRIALS, TINY_TRIALS = 4, 20
# Steps of 50 ms, which leave the cores as free as a GPU's steps do. The warm-up is a GPU's 5 s.
STEP_MS, WARMUP_STEPS = 50, 100


def _submit(folder: Path, runtime: str, entry: dict[str, Any], **measure: int) -> float:
    job = {"benchmarks": [{"device": "cpu", "input": 8, **entry}], "measure": measure}
    (folder / "job.yaml").write_text(json.dumps(job))
    return timed([ORCHESTRATE, "submit", "job.yaml", "--runtime", runtime], folder).seconds


def _gaps(run: Path) -> list[float]:
    """From the end of each trial's last step to the start of the next one's first."""
    trials = list(map(json.loads, (run / "trials.jsonl").read_text().splitlines()))
    return [
        float((run / after["log"]).read_text().split("step at")[1].split()[0])
        - before["timing"]["windows"][-1][1]
        for before, after in itertools.pairwise(trials)
    ]


def idle_gaps(folder: Path) -> Iterator[str]:
    for engine in TIMED_ENGINES:
        python, env = python_with(engine)
        starts = [timed([python, "-c", f"import {engine}"], folder, env) for _ in range(5)]
        baseline = median(start.seconds for start in starts)
        entry = {"model": f"{MODELS}:{engine}_waiting", "args": {"ms": STEP_MS}, "engine": engine}
        for runtime, mode in itertools.product(RUNTIMES, ("inference", "training")):
            entry |= {"mode": mode, "api": "imperative"}
            _submit(folder, runtime, entry, repeats=TRIALS, warmup=WARMUP_STEPS, steps=10)
            gap = median(_gaps(max(folder.glob("runs/*"))))
            yield against(
                f"idle, {engine} {mode}, {runtime}", 1000 * gap, 1000 * baseline, "ms", 0.25
            )


def tiny_trials(folder: Path) -> Iterator[str]:
    """They have no warm-up to hide an interpreter's start in."""
    python, env = python_with("mxnet")
    loop = [python, HERE / "by_hand" / "loop.py", "mxnet", "mlp", "inference", 8, 8, 0, 0]
    script = f"set -e; for _ in $(seq {TINY_TRIALS}); do {shlex.join(map(str, loop))}; done"
    baseline = timed(["sh", "-c", script], folder, env).seconds
    entry = {"model": f"{MODELS}:mxnet_mlp", "args": {"width": 8, "depth": 3}, "batch_size": 8}
    for runtime in RUNTIMES:
        ours = _submit(folder, runtime, entry, repeats=TINY_TRIALS, warmup=3, steps=2)
        yield f"{TINY_TRIALS} tiny trials, {runtime}: {ours:.1f} against {baseline:.1f} s"


def run(folder: Path) -> Iterator[str]:
    yield from idle_gaps(folder)
    yield from tiny_trials(folder)
