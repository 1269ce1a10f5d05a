"""A forked trial against the hand-written loop, both alive and given the cores in turn.

Turns of a tenth of a second cancel a shared machine's drift, which `fidelity` cannot. There is
no Ray here, so this shows what the fork and the worker's own loop cost.
"""

import contextlib
import itertools
import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from fidelity import MLP_WIDTH, gap, loop_for
from measuring import HERE

from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.inventory import take_inventory
from orchestrator.node.process import ProcessRuntime
from orchestrator.node.runtime import Launch
from orchestrator.node.supervise import supervise
from orchestrator.planning.seats import cpu_seat
from orchestrator.spec.engines import ENGINES

TURN_SECONDS, SECONDS, SETTLING_SECONDS = 0.1, 12, 2
# Both sides keep their freed memory. Left alone, glibc gives back more or less of it between
# steps, by what the process allocated before, and that moves a CPU figure by several percent.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
Span = tuple[float, float]


def _speed(stretches: list[list[float]], turns: list[Span], since: float, until: float) -> float:
    """Samples for each second in which it had the cores."""
    kept = [one for one in stretches if since <= one[0] and one[1] <= until]
    seconds = sum(max(0, min(b, end) - max(a, start)) for start, end, _ in kept for a, b in turns)
    return sum(samples for *_, samples in kept) / seconds


def _ratio(folder: Path, engine: str, model: str, mode: str, batch: int, shape: str) -> float:
    seat = cpu_seat(take_inventory(), 1)
    request = {"engine": engine, "model": model, "mode": mode, "batch_size": batch, "input": shape}
    request |= {"threads": seat.threads, "fork": True, "warmup": 2, "duration": SECONDS}
    if model == "mlp":
        request["model"] = f"{HERE}/by_hand/models.py:{engine}_mlp"
        request["args"] = {"width": MLP_WIDTH, "depth": 3}
    runtime = ProcessRuntime(ENVIRONMENTS[ENGINES[engine].environments["cpu"]], folder, print)
    command, env = loop_for("endless.py", engine, model, mode, batch, shape)
    env |= ALLOCATOR
    turns: list[list[Span]] = [[], []]
    with (
        contextlib.closing(runtime.start(Launch(seat, ALLOCATOR, [], 0, False))) as worker,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, start_new_session=True) as loop,
        ThreadPoolExecutor() as pool,
    ):
        (ours,) = (one.pid for one in psutil.Process().children() if one.pid != loop.pid)
        trial = pool.submit(supervise, worker, json.dumps(request), 600, lambda: None)
        assert loop.stdout
        loop.stdout.readline()
        while not trial.done():
            for own, (go, stop) in zip(
                turns, itertools.permutations((ours, loop.pid)), strict=True
            ):
                os.killpg(stop, signal.SIGSTOP)
                os.killpg(go, signal.SIGCONT)
                started = time.monotonic()
                time.sleep(TURN_SECONDS)
                own.append((started, time.monotonic()))
        os.killpg(ours, signal.SIGCONT)
        loop.kill()
        by_hand = [list(map(float, line.split())) for line in loop.stdout]
    reply = trial.result().reply
    assert reply.timing and reply.setup and reply.setup.forked, reply  # noqa: PT018
    pairs = zip(reply.timing.windows, reply.timing.stretches, strict=True)
    reported = [[*window, samples] for window, (_, samples) in pairs]
    both = max(reported[0][0], turns[0][0][0]) + SETTLING_SECONDS, reported[-1][1]
    return _speed(reported, turns[0], *both) / _speed(by_hand, turns[1], *both)


def run(folder: Path) -> Iterator[str]:
    image = "3x224x224"
    models = [("resnet18_v1", 2, image), ("alexnet", 2, image), ("mlp", 8, str(MLP_WIDTH))]
    for engine in ENGINES:
        logs = []
        for (model, batch, shape), mode in itertools.product(models, ("inference", "training")):
            logs.append(math.log(_ratio(folder, engine, model, mode, batch, shape)))
            yield f"{engine}, {model} {mode}: {math.expm1(logs[-1]):+.1%}"
        yield f"{engine}, all: {gap(logs)}"
