"""What a trial costs beside its workload: against ReFrame, and against a shell loop."""

import json
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from measuring import HERE, ORCHESTRATE, RUNTIMES, against, python_with, timed
from uv import find_uv_bin

FEW, MANY, MANY_OF_OURS = 100, 300, 1100
MODELS = HERE / "by_hand" / "models.py"
_REFRAME_TEST = """
import os
import reframe
import reframe.utility.sanity

@reframe.simple_test
class Empty(reframe.RunOnlyRegressionTest):
    number = parameter(range(int(os.environ["CASES"])))
    valid_systems = valid_prog_environs = ["*"]
    executable = "true"
    sanity_patterns = reframe.utility.sanity.assert_true(1)
"""


def _sweep(function: str, cases: int, **args: int) -> dict[str, Any]:
    return {"model": f"{MODELS}:{function}", "args": args, "batch_size": list(range(8, 8 + cases))}


def _submit(folder: Path, runtime: str, entry: dict[str, Any], **measure: int) -> float:
    job = {"benchmarks": [{"device": "cpu", "input": 8, **entry}], "measure": measure}
    (folder / "job.yaml").write_text(json.dumps(job))
    return timed([ORCHESTRATE, "submit", "job.yaml", "--runtime", runtime], folder).seconds


def _reframe_ms(folder: Path) -> float:
    uv, python = find_uv_bin(), "reframe/bin/python"
    timed([uv, "venv", "--python", sys.executable, "reframe"], folder)
    install = ["pip", "install", "--compile-bytecode", "--require-hashes", "--python", python]
    timed([uv, *install, "-r", HERE / "reframe.txt"], folder)
    (folder / "empty.py").write_text(_REFRAME_TEST)
    command = ["reframe/bin/reframe", "--checkpath=empty.py", "--run", "--nocolor"]
    few, many = (
        timed(command, folder, {"CASES": str(count), "HOME": str(folder)}).seconds
        for count in (FEW, MANY)
    )
    return 1000 * (many - few) / (MANY - FEW)


def _workload_ms(run: Path) -> float:
    """From the call of the model's function to the end of the timed step, on average."""
    spans = []
    for trial in map(json.loads, (run / "trials.jsonl").read_text().splitlines()):
        started = float((run / trial["log"]).read_text().split("building from")[1].split()[0])
        spans.append(trial["timing"]["windows"][-1][1] - started)
    return 1000 * fmean(spans)


def per_trial(folder: Path) -> Iterator[str]:
    """What each further case adds, so that neither side's fixed cost is in it."""
    baseline = _reframe_ms(folder)
    for runtime in RUNTIMES:
        few, many = (
            _submit(folder, runtime, _sweep("nothing", count), repeats=1, warmup=0, steps=1)
            for count in (FEW, MANY_OF_OURS)
        )
        whole = 1000 * (many - few) / (MANY_OF_OURS - FEW)
        ours = whole - _workload_ms(max(folder.glob("runs/*")))
        what = f"a forked trial of {whole:.0f} ms, less building and running its model, {runtime}"
        yield against(what, ours, baseline, "ms", 0.25)


def small_trials(folder: Path) -> Iterator[str]:
    python, env = python_with("mxnet")
    loop = [python, HERE / "by_hand" / "loop.py", "mxnet", "mlp", "inference", 8, 8, 0, 0]
    script = f"set -e; for _ in $(seq {FEW}); do {shlex.join(map(str, loop))}; done"
    baseline = timed(["sh", "-c", script], folder, env).seconds
    for runtime in RUNTIMES:
        # With two contexts a trial is not forked, as on a GPU.
        for how, cases, contexts in (("forked", 20, 1), ("forked", 1, 1), ("afresh", 20, 2)):
            entry = _sweep("mxnet_mlp", cases, width=8, depth=3) | {"device_count": contexts}
            ours = _submit(folder, runtime, entry, repeats=FEW // cases, warmup=3, steps=2)
            what = f"{cases} × {FEW // cases} small trials, {how}, {runtime}"
            yield against(what, ours, baseline, "s", 0.25)


def run(folder: Path) -> Iterator[str]:
    yield from per_trial(folder)
    yield from small_trials(folder)
