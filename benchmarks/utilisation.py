"""How many GPUs one driver keeps busy, on as many real Ray nodes as this machine holds.

Their GPUs are simulated: a trial sleeps. Nodes and driver all share this machine's cores.
"""

import json
from collections.abc import Iterator
from pathlib import Path

import psutil
from measuring import timed
from support.simulated_cluster import COMMAND, cluster

from orchestrator.records.trial import Trial

GPUS_OF_A_NODE, MAX_NODES, BYTES_OF_A_NODE = 32, 32, 600e6
# A GPU trial warms up for 5 s and is timed for 2, after its engine has started.
SHORT_TRIAL_SECONDS = 10


def _starts_a_second(
    folder: Path, seconds: int, trials: int, env: dict[str, str], address: str
) -> float:
    """Over the middle of a run of one-GPU trials, when all GPUs have work to take."""
    variables = {"SECONDS": seconds, "VARIANT": list(range(trials // 10))}
    job = {"benchmarks": [{"model": "vgg11", "env": variables}], "measure": {"repeats": 5}}
    (folder / "job.yaml").write_text(json.dumps(job))
    timed([*COMMAND, "submit", "job.yaml", "--out", seconds, address], folder, env)
    with (folder / str(seconds) / "trials.jsonl").open() as lines:
        starts = sorted(Trial.model_validate_json(line).started.timestamp() for line in lines)
    first, last = trials // 5, trials * 4 // 5
    return (last - first) / (starts[last] - starts[first])


def run(folder: Path) -> Iterator[str]:
    nodes = min(MAX_NODES, 2 * int(psutil.virtual_memory().available / BYTES_OF_A_NODE / 2))
    gpus = nodes * GPUS_OF_A_NODE
    with cluster(nodes, GPUS_OF_A_NODE) as reaching:
        paced = _starts_a_second(folder, SHORT_TRIAL_SECONDS, 10 * gpus, *reaching)
        most = _starts_a_second(folder, 0, 20 * gpus, *reaching)
    busy = paced * SHORT_TRIAL_SECONDS / gpus
    yield f"{gpus:,} GPUs on {nodes} nodes, trials of {SHORT_TRIAL_SECONDS} s: {busy:.1%} busy"
    yield f"at most {most:,.0f} trials a second, enough for {most * SHORT_TRIAL_SECONDS:,.0f} GPUs"
