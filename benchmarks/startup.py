"""What a command costs before it does anything: medians, with the sides taking turns."""

import json
import secrets
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

from measuring import HERE, ORCHESTRATE, against, python_with, timed

from orchestrator.api.examples import shipped_jobs
from orchestrator.cluster.ray_settings import cluster_settings, home_settings

_BARE_RAY = "import ray; ray.init(address='local', include_dashboard=False); ray.shutdown()"


def _medians(folder: Path, turns: int, *commands: Sequence[object]) -> list[float]:
    """The first turn only fills caches."""
    times = [[timed(command, folder).seconds for command in commands] for _ in range(turns + 1)]
    return [median(of_command) for of_command in zip(*times[1:], strict=True)]


def run(folder: Path) -> Iterator[str]:
    python, help_, plan = _medians(
        folder,
        30,
        [sys.executable, "-c", "import pydantic"],
        [ORCHESTRATE, "--help"],
        [ORCHESTRATE, "plan", shipped_jobs()["model-zoo"]],
    )
    yield against("--help", 1000 * help_, 1000 * python, "ms", 3)
    yield against("plan of the model zoo", 1000 * plan, 1000 * python, "ms", 6)

    python_with("mxnet")
    case = {"model": f"{HERE}/by_hand/models.py:nothing", "input": 8, "device": "cpu"}
    job = {"benchmarks": [case], "measure": {"repeats": 1, "warmup": 0, "steps": 1}}
    (folder / "job.yaml").write_text(json.dumps(job))
    private = cluster_settings(secrets.token_hex(32)) | home_settings(folder)
    settings = [f"{name}={value}" for name, value in private.items()]
    ray, ours = _medians(
        folder,
        7,
        ["env", *settings, sys.executable, "-c", _BARE_RAY],
        [ORCHESTRATE, "submit", "job.yaml", "--runtime=process"],
    )
    trials = [json.loads(path.read_text()) for path in folder.glob("runs/*/trials.jsonl")]
    fixed = ours - median(trial["wall_seconds"] for trial in trials)
    yield against("submit, less its one trial", fixed, ray, "s", 1.25)
