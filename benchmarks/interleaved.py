"""A forked trial against the hand-written loop, both alive and given the cores in turn.

Turns of a tenth of a second cancel a shared machine's drift, which `fidelity` cannot. There is
no Ray here, so this shows what the fork, the container and the worker's own loop cost.
"""

import contextlib
import itertools
import json
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from fidelity import entries, gap, loop_for
from measuring import HERE, RUNTIMES

from orchestrator.node.containers.runtime import DockerRuntime
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.inventory import take_inventory
from orchestrator.node.process import ProcessRuntime
from orchestrator.node.runtime import WORKER, Launch, Runtime
from orchestrator.node.supervise import supervise
from orchestrator.planning.seats import cpu_seat
from orchestrator.records.run import Software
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


def _group_of_the_worker() -> int:
    """In a container too. A forked trial has its parent's command."""
    (group,) = {
        os.getpgid(one.pid)
        for one in psutil.process_iter(["cmdline"])
        if "".join((one.info["cmdline"] or [])[1:2]).endswith(str(WORKER))
    }
    return group


def _take_turns(groups: tuple[int, int], is_over: Callable[[], bool]) -> list[list[Span]]:
    turns: list[list[Span]] = [[], []]
    while not is_over():
        for own, (go, stop) in zip(turns, (groups, groups[::-1]), strict=True):
            os.killpg(stop, signal.SIGSTOP)
            os.killpg(go, signal.SIGCONT)
            started = time.monotonic()
            time.sleep(TURN_SECONDS)
            own.append((started, time.monotonic()))
    os.killpg(groups[0], signal.SIGCONT)
    return turns


def _ratio(runtime: Runtime, engine: str, model: str, mode: str) -> float:
    node = take_inventory()
    seat = cpu_seat(node, 1)
    request = entries(engine, runtime.root)[model] | {"engine": engine, "mode": mode}
    request |= {"threads": seat.threads, "fork": True, "warmup": 2, "duration": SECONDS}
    launch = Launch(seat, ALLOCATOR, [WORKER, HERE], node.memory_mib // 2, False)
    command, env = loop_for(
        "endless.py", engine, model, mode, request["batch_size"], request["input"]
    )
    with (
        contextlib.closing(runtime.start(launch)) as worker,
        subprocess.Popen(
            command, env=env | ALLOCATOR, stdout=subprocess.PIPE, start_new_session=True
        ) as loop,
        ThreadPoolExecutor() as pool,
    ):
        trial = pool.submit(supervise, worker, json.dumps(request), 600, lambda: None)
        assert loop.stdout
        try:
            loop.stdout.readline()
            turns = _take_turns((_group_of_the_worker(), loop.pid), trial.done)
        finally:
            loop.kill()
        by_hand = [list(map(float, line.split())) for line in loop.stdout]
    reply = trial.result().reply
    assert reply.timing and reply.setup and reply.setup.forked, reply  # noqa: PT018
    pairs = zip(reply.timing.windows, reply.timing.stretches, strict=True)
    reported = [[*window, samples] for window, (_, samples) in pairs]
    both = max(reported[0][0], turns[0][0][0]) + SETTLING_SECONDS, reported[-1][1]
    return _speed(reported, turns[0], *both) / _speed(by_hand, turns[1], *both)


def _runtime(name: str, engine: str, folder: Path) -> Runtime:
    environment = ENGINES[engine].environments["cpu"]
    if name == "process":
        return ProcessRuntime(ENVIRONMENTS[environment], folder, print)
    software = Software(hardware="any", name=environment, is_image=False, runtime="docker")
    return DockerRuntime(software, "benchmarks", print)


def run(folder: Path) -> Iterator[str]:
    every_log: list[float] = []
    for engine, name in itertools.product(ENGINES, RUNTIMES):
        runtime, logs = _runtime(name, engine, folder), []
        for model, mode in itertools.product(entries(engine), ("inference", "training")):
            logs.append(math.log(_ratio(runtime, engine, model, mode)))
            yield f"{engine}, {name}, {model} {mode}: {math.expm1(logs[-1]):+.1%}"
        yield f"{engine}, {name}, all: {gap(logs)}"
        every_log += logs
    yield f"all: {gap(every_log)}"
