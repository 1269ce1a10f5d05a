"""A trial under Apptainer against the same as a process, with the two taking turns."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from measuring import ORCHESTRATE, judged, timed
from support.commands import report_in
from support.docker import base_archive

from orchestrator.analysis.intervals import students

TURNS = 8
_CASE = {"model": "resnet18_v1", "batch_size": 4, "input": "3x112x112", "device": "cpu"}


def _speeds(folder: Path, runtime: str, turn: int) -> dict[str, float]:
    out, env = f"{runtime}-{turn}", {"ORCHESTRATE_BASE_IMAGE": f"docker-archive:{base_archive()}"}
    timed([ORCHESTRATE, "submit", "job.yaml", "--runtime", runtime, "--out", out], folder, env)
    results = report_in(folder / out)["results"]
    return {result["case"]["mode"]: result["throughput"]["mean"] for result in results}


def run(folder: Path) -> Iterator[str]:
    job = {"benchmarks": [_CASE | {"mode": ["inference", "training"]}], "measure": {"repeats": 1}}
    (folder / "job.yaml").write_text(json.dumps(job))
    turns = [(_speeds(folder, "apptainer", n), _speeds(folder, "process", n)) for n in range(TURNS)]
    for mode in turns[0][0]:
        gaps = [100 * (contained[mode] / plain[mode] - 1) for contained, plain in turns]
        gap, half_width = fmean(gaps), students(gaps)
        text = f"ResNet-18 {mode}: {gap:+.1f}% ± {half_width:.1f}, within its noise"
        yield judged(text, abs(gap) <= half_width)
