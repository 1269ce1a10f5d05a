"""Reported throughput against a hand-written loop's, in alternating pairs.

Each trial of a real run, at the default warm-up and window, is followed by the loop in a fresh
process. Ray is frozen meanwhile, so that only our side pays for it.
"""

import contextlib
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import psutil
from measuring import HERE, RUNTIMES, judged, python_with, timed

import orchestrator
from orchestrator.analysis.intervals import students
from orchestrator.node.inventory import take_inventory
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Trial
from orchestrator.spec.case import Case
from orchestrator.spec.engines import ENGINES

PAIRS = 5
TARGET = 0.01
# The MLP takes 1 ms a step or less in inference.
MLP_WIDTH = 768


def entries(engine: str, root: str = "") -> dict[str, dict[str, Any]]:
    """Case keys, by the loop's name for the model. `root` is where a worker finds `/`."""
    image = {"input": "3x224x224", "batch_size": 2}
    return {name: {"model": name, **image} for name in ("resnet18_v1", "alexnet")} | {
        "mlp": {
            "model": f"{root}{HERE}/by_hand/models.py:{engine}_mlp",
            "args": {"width": MLP_WIDTH, "depth": 3},
            "input": str(MLP_WIDTH),
            "batch_size": 8,
        }
    }


def _name(case: Case) -> str:
    return "mlp" if case.args else case.model


def loop_for(script: str, engine: str, *what: object) -> tuple[list[str], dict[str, str]]:
    """The command of a hand-written loop, and the variables that give it every core."""
    python, env = python_with(engine)
    threads = str(len(take_inventory().cores))
    env |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    return list(map(str, (python, HERE / "by_hand" / script, engine, *what))), env


@contextlib.contextmanager
def _frozen(processes: list[psutil.Process]) -> Iterator[None]:
    def tell(what: str) -> None:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                getattr(process, what)()

    tell("suspend")
    try:
        yield
    finally:
        tell("resume")


class _Alternating(orchestrator.Watcher):
    def __init__(self, folder: Path) -> None:
        self.pairs: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        self._folder = folder

    def planned(self, cases: list[PlannedCase]) -> None:
        self._cases = {one.id: one.case for one in cases}

    def finished(self, trial: Trial) -> None:
        assert trial.timing, trial.reason
        case = self._cases[trial.case_id]
        what = [_name(case), case.mode, case.batch_size, case.input]
        command, env = loop_for("loop.py", case.engine, *what, 1.5, 2)
        with _frozen(psutil.Process().children(recursive=True)):
            loop = timed(command, self._folder, env)
        label = f"{_name(case)} {case.mode}"
        self.pairs[label][trial.id] = trial.timing.throughput, float(loop.output)


def gap(logs: list[float]) -> str:
    reach = students(logs)
    low, mean, high = (math.expm1(fmean(logs) + side * reach) for side in (-1, 0, 1))
    return f"{mean:+.1%} (95%: {low:+.1%} to {high:+.1%})"


def run(folder: Path) -> Iterator[str]:
    for engine, runtime in itertools.product(ENGINES, RUNTIMES):
        job = {
            "defaults": {"engine": engine, "device": "cpu", "mode": ["inference", "training"]},
            "benchmarks": list(entries(engine).values()),
            "measure": {"repeats": PAIRS},
        }
        (folder / "job.yaml").write_text(json.dumps(job))
        watcher = _Alternating(folder)
        every_log: list[float] = []
        orchestrator.submit(
            orchestrator.load_job(folder / "job.yaml"),
            out=folder / f"{engine}-{runtime}",
            runtime=runtime,  # type: ignore[arg-type]
            watcher=watcher,
        )
        for label, pairs in sorted(watcher.pairs.items()):
            logs = [math.log(ours / loop) for ours, loop in pairs.values()]
            loops = [loop for _, loop in pairs.values()]
            noise, every_log = stdev(loops) / fmean(loops), every_log + logs
            yield judged(
                f"{engine}, {runtime}, {label}: {gap(logs)} against {fmean(loops):,.4g} "
                f"samples/s, whose noise is {noise:.1%}",
                abs(math.expm1(fmean(logs))) <= max(TARGET, noise),
            )
        yield f"{engine}, {runtime}, all {len(every_log)} pairs: {gap(every_log)}"
