"""Reported throughput against a hand-written loop's, in alternating pairs.

Each trial of a real run, at the default warm-up and window, is followed by the loop in a fresh
process. Ray is frozen meanwhile, so that only our side pays for it.
"""

import contextlib
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import psutil
from measuring import HERE, RUNTIMES, TIMED_ENGINES, judged, python_with, timed

import orchestrator
from orchestrator.analysis.intervals import students
from orchestrator.choices import RuntimeName
from orchestrator.core.case import Case
from orchestrator.node.inventory import take_inventory
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Trial

PAIRS = 5
TARGET = 0.01
# The MLP takes 1 ms a step or less in inference.
MLP_WIDTH = 768
# For a case: its label, and its loop's command and variables.
ByHand = Callable[[Case], tuple[str, list[str], dict[str, str]]]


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


def _by_hand(case: Case) -> tuple[str, list[str], dict[str, str]]:
    name = "mlp" if case.params["args"] else case.path("model")
    what = [case.engine, name, case.mode, case.params["batch_size"], case.params["input"]]
    return f"{name} {case.mode}", *loop_for("loop.py", case.engine, *what, 1.5, 2)


def loop_for(script: str, engine: str, *what: object) -> tuple[list[str], dict[str, str]]:
    """The command of a hand-written loop, and the variables that give it every core."""
    python, env = python_with(engine)
    threads = str(len(take_inventory().cores))
    env |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads)
    return list(map(str, (python, HERE / "by_hand" / script, *what))), env


@contextlib.contextmanager
def _frozen(processes: list[psutil.Process]) -> Iterator[None]:
    def tell(what: str) -> None:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                getattr(process, what)()

    # The next trial's interpreter is paused already, and must stay so.
    processes = [process for process in processes if process.status() != psutil.STATUS_STOPPED]
    tell("suspend")
    try:
        yield
    finally:
        tell("resume")


class _Alternating(orchestrator.Watcher):
    def __init__(self, folder: Path, by_hand: ByHand) -> None:
        self.pairs: dict[str, dict[str, tuple[float, float]]] = defaultdict(dict)
        self._folder, self._by_hand = folder, by_hand

    def planned(self, cases: list[PlannedCase]) -> None:
        self._cases = {planned.id: planned for planned in cases}

    def finished(self, trial: Trial) -> None:
        assert trial.timing, trial.reason
        planned = self._cases[trial.case_id]
        label, command, env = self._by_hand(planned.case)
        with _frozen(psutil.Process().children(recursive=True)):
            loop = timed(command, self._folder, env)
        self.pairs[label][trial.id] = trial.values[planned.metric.name], float(loop.output)


def gap(logs: list[float]) -> str:
    half_width = students(logs)
    low, mean, high = (math.expm1(fmean(logs) + side * half_width) for side in (-1, 0, 1))
    return f"{mean:+.1%} (95%: {low:+.1%} to {high:+.1%})"


def alternate(job: dict[str, Any], runtime: RuntimeName, out: Path, loop: ByHand) -> Iterator[str]:
    """Runs the job, and gives a line for each case."""
    path, watcher = out.with_suffix(".yaml"), _Alternating(out.parent, loop)
    path.write_text(json.dumps(job))
    orchestrator.submit(orchestrator.load_job(path), out=out, runtime=runtime, watcher=watcher)
    every_log: list[float] = []
    for label, pairs in sorted(watcher.pairs.items()):
        logs = [math.log(ours / by_hand) for ours, by_hand in pairs.values()]
        loops = [by_hand for _, by_hand in pairs.values()]
        noise, every_log = stdev(loops) / fmean(loops), every_log + logs
        yield judged(
            f"{out.name}, {label}: {gap(logs)} against {fmean(loops):,.4g}, "
            f"whose noise is {noise:.1%}",
            abs(math.expm1(fmean(logs))) <= max(TARGET, noise),
        )
    yield f"{out.name}, all {len(every_log)} pairs: {gap(every_log)}"


def run(folder: Path) -> Iterator[str]:
    for engine, runtime in itertools.product(TIMED_ENGINES, RUNTIMES):
        job = {
            "defaults": {"engine": engine, "device": "cpu", "mode": ["inference", "training"]},
            "benchmarks": list(entries(engine).values()),
            "measure": {"repeats": PAIRS},
        }
        yield from alternate(job, runtime, folder / f"{engine}-{runtime}", _by_hand)
