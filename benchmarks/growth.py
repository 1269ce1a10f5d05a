"""Each feature on an input and on one ten times as large, from the command and from Python.

Time and memory must grow no faster than the input. The GPUs are simulated.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import timedelta
from pathlib import Path

import psutil
from measuring import HERE, ORCHESTRATE, Timed, judged, timed
from support.delivery import deliver, h100_nodes
from support.simulated import WHEN, Simulation, mixed_sweep, node, steady, with_power

from orchestrator.core.bulk import without_collection
from orchestrator.core.catalog import ZOO
from orchestrator.worker.processes import sizes_of

# Each feature gives its timings by interface, for a folder and a size.
Timings = dict[str, Timed]
# A tenth more than ten times, for the machine's noise.
MOST = 11


def _both(
    folder: Path, words: list[str], program: str, timer: Callable[..., Timed] = timed
) -> Timings:
    return {
        "command": timer([ORCHESTRATE, *words], folder),
        "Python": timer([sys.executable, "-c", f"from orchestrator import *; {program}"], folder),
    }


def _reported(folder: Path) -> Timings:
    runs = sorted(path.parent.name for path in folder.glob("*/run.json"))
    words = ["report", *runs, "--output=page.html"]
    return _both(folder, words, f"render(load_report(*{runs}), 'html')")


def _planned(folder: Path, simulation: str, gpus: int) -> Timings:
    """In a process of its own, for its peak of memory."""
    command = [sys.executable, __file__, simulation, gpus]
    planned = timed(command, folder, {"PYTHONPATH": f"{HERE.parent}/tests"})
    return {"planner": planned._replace(seconds=float(planned.output)), **_reported(folder)}


def acceptance(folder: Path, gpus: int) -> Timings:
    return _planned(folder, "acceptance", gpus)


def sweep(folder: Path, gpus: int) -> Timings:
    return _planned(folder, "sweep", gpus)


def kinds(folder: Path, cases: int) -> Timings:
    entry = {"model": list(ZOO)[:20], "batch_size": list(range(1, 1 + cases // 20))}
    names = [f"Card {letter}" for letter in "ABCDEFGHIJ"]
    job = json.dumps({"benchmarks": [entry], "measure": {"repeats": 3}})
    for seed, name in enumerate(names):
        behave = steady(lambda *_, seed=seed: 100 + 10 * seed, 0.01, seed)
        simulation = Simulation(job, [node(name[-1], 2, gpu=name)], behave, seed)
        with_power(simulation, {name: 300}).store(folder / name[-1])
    prices = [{"name": name, "hourly": 1 + n / 7} for n, name in enumerate(names)]
    (folder / "prices.yaml").write_text(json.dumps({"hardware": prices}))
    runs = [name[-1] for name in names]
    program = f"compare(load_report(*{runs}, keep_apart=True), prices='prices.yaml')"
    return _both(folder, ["compare", *runs, "--prices=prices.yaml"], program)


def history(folder: Path, nights: int) -> Timings:
    job = json.dumps({"benchmarks": [{"model": list(ZOO)[:20]}], "measure": {"repeats": 5}})
    for night in range(nights):
        speed = random.Random(night).gauss(100 if night < 0.7 * nights else 94, 0.5)
        simulation = Simulation(job, [node(gpus=1)], steady(lambda *_, s=speed: s, 0.005), night)
        simulation.run = simulation.run.model_copy(update={"started": WHEN + timedelta(days=night)})
        simulation.store(folder / f"night{night:04}")
    return _reported(folder)


def _with_descendants(command: list[object], folder: Path) -> Timed:
    """The peak is that of the largest process. A trial's are not the command's own children."""
    peak_kib = 0
    with ThreadPoolExecutor() as pool:
        running = pool.submit(timed, command, folder)
        while wait([running], timeout=0.2).not_done:
            for process in psutil.Process().children(recursive=True):
                peak_kib = max(peak_kib, sizes_of(process.pid).get("VmHWM:", 0))
    return running.result()._replace(peak_mb=peak_kib * 1024 / 1e6)


def serving(folder: Path, requests: int) -> Timings:
    """The server sets the pace, at 2,000 requests a second.

    It answers all its users at once. With many more, the last would wait for the client.
    """
    entry = {"mode": "serving", "server": f"python {HERE}/by_hand/fast_server.py {{port}} 2000"}
    load = {"input_tokens": 8, "output_tokens": 1, "concurrency": 16, "python": sys.executable}
    measure = {"repeats": 1, "steps": requests, "timeout": "1h"}
    (folder / "job.yaml").write_text(json.dumps({"benchmarks": [entry | load], "measure": measure}))
    program = "assert submit(load_job('job.yaml')).report.succeeded"
    return _both(folder, ["submit", "job.yaml"], program, _with_descendants)


def bundle(folder: Path, images: int) -> Timings:
    (folder / "images").mkdir()
    for number in range(images):
        (folder / "images" / f"{number}.jpg").write_bytes(os.urandom(50_000))
    (folder / "job.yaml").write_text("benchmarks: [{model: vgg11, device: cpu, data: images}]")
    words = ["bundle", "job.yaml", "--output=job.run"]
    subprocess.run([ORCHESTRATE, *words], cwd=folder, capture_output=True, check=True)  # caches
    timings = _both(folder, words, "bundle(load_job('job.yaml'), 'job.run')")
    unpacked = timed(["sh", "job.run", "unpack"], folder, {"ORCHESTRATE_CACHE": f"{folder}/cache"})
    return timings | {"unpacking": unpacked}


FEATURES: list[tuple[Callable[[Path, int], Timings], int, str]] = [
    (acceptance, 1024, "GPUs"),
    (sweep, 1024, "GPUs"),
    (kinds, 100, "cases on each of ten kinds"),
    (history, 37, "nights of 20 cases"),
    (bundle, 2000, "images"),
    (serving, 100_000, "requests"),
]


def run(folder: Path) -> Iterator[str]:
    for feature, size, unit in FEATURES:
        timings = []
        for count in (size, 10 * size):
            (own := folder / f"{feature.__name__}-{count}").mkdir()
            timings.append(feature(own, count))
        for way, small in timings[0].items():
            large = timings[1][way]
            text = (
                f"{feature.__name__}, {way}, {size:,} and {10 * size:,} {unit}: "
                f"{small.seconds:.1f} and {large.seconds:.1f} s, "
                f"{small.peak_mb:,.0f} and {large.peak_mb:,.0f} MB"
            )
            is_linear = large.seconds <= MOST * small.seconds
            yield judged(text, is_linear and large.peak_mb <= MOST * small.peak_mb)


if __name__ == "__main__":
    began, gpus = time.perf_counter(), int(sys.argv[2])
    with without_collection():
        if sys.argv[1] == "sweep":
            simulation = mixed_sweep(gpus)
        else:
            simulation = deliver(h100_nodes(gpus // 8), settings=["expect.level=quick"])
    print(time.perf_counter() - began)
    simulation.store(Path("run"))
