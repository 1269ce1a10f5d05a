"""The driver, report, compare and resume at 100,000 trials, against the same at 10,000.

Ray and the run folder are real. The nodes' GPUs are simulated, and a trial takes no time.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from measuring import ORCHESTRATE, Timed, against, judged, timed
from support.simulated_cluster import COMMAND, cluster

from orchestrator.core.catalog import ZOO

SMALL, LARGE = 10_000, 100_000
# 25 models, 2 modes, 4 widths, 2 kinds of GPU and 5 trials.
TRIALS_OF_A_BATCH_SIZE = 2000


def _commands(folder: Path, trials: int, env: dict[str, str], address: str) -> dict[str, Timed]:
    entry = {
        "model": list(ZOO)[:25],
        "mode": ["inference", "training"],
        "device_count": [1, 2, 4, 8],
        "batch_size": list(range(1, 1 + trials // TRIALS_OF_A_BATCH_SIZE)),
    }
    (folder / "job.yaml").write_text(json.dumps({"benchmarks": [entry], "measure": {"repeats": 5}}))
    run = folder / str(trials)
    timings = {
        "driver": timed([*COMMAND, "submit", "job.yaml", "--out", run, address], folder, env)
    }
    for command in ("report", "compare"):
        timings[command] = timed([ORCHESTRATE, command, run], folder)
    # As if its last hundredth had been lost.
    timed(["sed", "-i", f"{trials * 99 // 100}q", run / "trials.jsonl"], folder)
    timings["resume"] = timed([*COMMAND, "resume", run, address], folder, env)
    with (run / "trials.jsonl").open() as lines:
        assert sum(1 for _ in lines) == trials
    return timings


def run(folder: Path) -> Iterator[str]:
    with cluster(nodes=4, gpus=8) as reaching:
        small, large = (_commands(folder, trials, *reaching) for trials in (SMALL, LARGE))
    for name, timing in large.items():
        yield against(name, timing.seconds, small[name].seconds, "s", 12)
        yield judged(f"{name}: {timing.peak_mb:,.0f} MB, under 1,000", timing.peak_mb < 1000)
    size = (folder / str(LARGE) / "report.html").stat().st_size / 1e6
    yield judged(f"report.html: {size:.1f} MB, under 20", size < 20)
