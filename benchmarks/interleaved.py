"""A trial against the hand-written loop, both alive and given the cores in turn.

Turns of a tenth of a second cancel a shared machine's drift, which `fidelity` cannot. There is
no Ray here, so this shows what the container and the worker's own loop cost.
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
from measuring import HERE, RUNTIMES, TIMED_ENGINES

from orchestrator.choices import RuntimeName
from orchestrator.core.engines import ENGINES
from orchestrator.node.inventory import take_inventory
from orchestrator.node.owner import Owner
from orchestrator.node.runtime import WORKER, Launch, Runtime, runtime_named
from orchestrator.node.supervise import supervise
from orchestrator.planning.allocations import cpu_allocation
from orchestrator.records.run import Software

TURN_SECONDS, SECONDS, SETTLING_SECONDS = 0.1, 12, 2
# Both sides keep their freed memory. Left alone, glibc gives back more or less of it between
# steps, by what the process allocated before, and that moves a CPU figure by several percent.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**34)}
Span = tuple[float, float]


def _speed(intervals: list[list[float]], turns: list[Span], since: float, until: float) -> float:
    """Samples for each second in which it had the cores."""
    kept = [interval for interval in intervals if since <= interval[0] and interval[1] <= until]
    seconds = sum(max(0, min(b, end) - max(a, start)) for start, end, _ in kept for a, b in turns)
    return sum(samples for *_, samples in kept) / seconds


def _group_of_the_worker() -> int:
    """In a container too. A trial is in its parent's group."""
    (group,) = {
        os.getpgid(process.pid)
        for process in psutil.process_iter(["cmdline"])
        if "".join((process.info["cmdline"] or [])[1:2]).endswith(str(WORKER))
    }
    return group


def _wait_for_window() -> None:
    """Turns would wake the next trial's interpreter, so it is killed once it has been paused."""
    while True:
        for process in psutil.process_iter(["cmdline", "status"]):
            is_trial = (process.info["cmdline"] or [""])[-1] == "--trial"
            if is_trial and process.info["status"] == psutil.STATUS_STOPPED:
                process.kill()
                return
        time.sleep(0.1)


def _take_turns(groups: tuple[int, int], is_over: Callable[[], bool]) -> list[list[Span]]:
    turns: list[list[Span]] = [[], []]
    while not is_over():
        for spans, (go, stop) in zip(turns, (groups, groups[::-1]), strict=True):
            os.killpg(stop, signal.SIGSTOP)
            os.killpg(go, signal.SIGCONT)
            started = time.monotonic()
            time.sleep(TURN_SECONDS)
            spans.append((started, time.monotonic()))
    os.killpg(groups[0], signal.SIGCONT)
    return turns


def _ratio(runtime: Runtime, engine: str, model: str, mode: str) -> float:
    node = take_inventory()
    allocation = cpu_allocation(node, 1)
    request = entries(engine, runtime.root)[model] | {"engine": engine, "mode": mode}
    request |= {"threads": allocation.threads, "warmup": 2, "duration": SECONDS}
    launch = Launch(allocation, ALLOCATOR, [WORKER, HERE], node.memory_mib // 2, False)
    what = [engine, model, mode, request["batch_size"], request["input"]]
    command, env = loop_for("endless.py", engine, *what)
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
            _wait_for_window()
            turns = _take_turns((_group_of_the_worker(), loop.pid), trial.done)
        finally:
            loop.kill()
        by_hand = [list(map(float, line.split())) for line in loop.stdout]
    reply = trial.result().reply
    assert reply.timing, reply
    pairs = zip(reply.timing.windows, reply.timing.intervals, strict=True)
    reported = [[*window, steps * reply.timing.work] for window, (_, steps) in pairs]
    both = max(reported[0][0], turns[0][0][0]) + SETTLING_SECONDS, reported[-1][1]
    return _speed(reported, turns[0], *both) / _speed(by_hand, turns[1], *both)


def _runtime(name: RuntimeName, engine: str, owner: Owner) -> Runtime:
    environment = ENGINES[engine].builds["cpu"][0].name
    software = Software(hardware="any", name=environment, is_image=False, runtime=name)
    return runtime_named(name)(software, owner, print)


def run(folder: Path) -> Iterator[str]:
    every_log: list[float] = []
    owner = Owner(folder)
    for engine, name in itertools.product(TIMED_ENGINES, RUNTIMES):
        runtime, logs = _runtime(name, engine, owner), []
        for model, mode in itertools.product(entries(engine), ("inference", "training")):
            logs.append(math.log(_ratio(runtime, engine, model, mode)))
            yield f"{engine}, {name}, {model} {mode}: {math.expm1(logs[-1]):+.1%}"
        yield f"{engine}, {name}, all: {gap(logs)}"
        every_log += logs
    owner.release()
    yield f"all: {gap(every_log)}"
