"""`submit`, `report` and `compare` at 100,000 results of one trial each, against release 0.1.0.

Ray and the run folder are real. The nodes' GPUs are simulated, and a trial takes no time.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import HERE, Timed, against, judged, timed

from orchestrator.core.catalog import ZOO

RELEASE = "b9550be"
RESULTS = int(os.environ.get("RESULTS", 100_000))
# 25 models, 2 modes, 4 widths and 2 kinds of GPU.
RESULTS_OF_A_BATCH_SIZE = 400
TARGETS = {"submit": 0.5, "report": 0.25, "compare": 0.25}
# It runs on either version's code, and prints the command's seconds and peak megabytes.
_ON_A_CLUSTER = """
import sys
from pathlib import Path
from measuring import timed
from support.simulated_cluster import COMMAND, cluster
with cluster(nodes=4, gpus=8) as (_, address):
    print(*timed([*COMMAND, *sys.argv[1:], address], Path.cwd())[:2])
"""


def _variables(code: Path) -> dict[str, str]:
    return {"PYTHONPATH": f"{code}:{code}/tests:{code}/benchmarks"}


def on_a_cluster(code: Path, folder: Path, *words: str) -> Timed:
    said = timed([sys.executable, "-c", _ON_A_CLUSTER, *words], folder, _variables(code)).output
    seconds, peak = map(float, said.split())
    return Timed(seconds, peak, "")


def write_job(folder: Path, results: int) -> None:
    entry = {
        "model": list(ZOO)[:25],
        "mode": ["inference", "training"],
        "device_count": [1, 2, 4, 8],
        "batch_size": list(range(1, 1 + results // RESULTS_OF_A_BATCH_SIZE)),
    }
    (folder / "job.yaml").write_text(json.dumps({"benchmarks": [entry], "measure": {"repeats": 1}}))


def _command(name: str, code: Path, folder: Path) -> Timed:
    if name == "submit":
        folder.mkdir()
        write_job(folder, RESULTS)
        timing = on_a_cluster(code, folder, "submit", "job.yaml", "--out=run")
        shutil.copytree(folder / "run", folder / "other", ignore=shutil.ignore_patterns("logs"))
        os.sync()
        return timing
    words = ["run", "--output=page.html" if name == "report" else "other"]
    return timed([sys.executable, "-m", "orchestrator", name, *words], folder, _variables(code))


def run(folder: Path) -> Iterator[str]:
    release = folder / "release"
    release.mkdir()
    packed = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parent)
    subprocess.run(["tar", "-x"], input=packed, cwd=release, check=True)
    (release / "tests" / "orchestrator").symlink_to("../orchestrator")  # its nodes look only there
    for name, target in TARGETS.items():
        # One right after the other, since the machine's speed drifts.
        old = _command(name, release, folder / "old")
        new = _command(name, HERE.parent, folder / "new")
        yield against(name, new.seconds, old.seconds, "s", target)
        text = f"{name}: {new.peak_mb:,.0f} MB against {old.peak_mb:,.0f}, under 1,000"
        yield judged(text, new.peak_mb < 1000)
    # As if its last hundredth had been lost.
    timed(["sed", "-i", f"{RESULTS * 99 // 100}q", "run/trials.jsonl"], folder / "new")
    resumed = on_a_cluster(HERE.parent, folder / "new", "resume", "run")
    text = f"resume: {resumed.seconds:.0f} s and {resumed.peak_mb:,.0f} MB, under 1,000"
    yield judged(text, resumed.peak_mb < 1000)
