"""Drives the real command."""

import atexit
import functools
import json
import os
import secrets
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
MODELS = ROOT / "tests" / "models"
RELEASED = ROOT / "tests" / "released" / "format-1"
COMMAND = [sys.executable, "-m", "orchestrator"]
QUICK = "measure: {repeats: 1, warmup: 1, steps: 3}\n"


def orchestrate(*arguments, env=None, cwd=None, prefix=(), timeout=900):
    done = subprocess.run(
        [*prefix, *COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def start(*arguments, env=None):
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        start_new_session=True,
    )


def trials_in(folder):
    path = Path(folder, "trials.jsonl")
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def report_in(folder):
    return json.loads(Path(folder, "report.json").read_text())


@dataclass
class Submitted:
    folder: Path
    done: subprocess.CompletedProcess

    @property
    def results(self):
        return report_in(self.folder)["results"]

    @property
    def trials(self):
        return trials_in(self.folder)

    def result(self, **case):
        (found,) = (one for one in self.results if case.items() <= one["case"].items())
        return found


_HEAD = """
import sys
from orchestrator.cluster.launchers import embedded
with embedded() as head:
    print(head.address, flush=True)
    sys.stdin.read()
"""


@functools.cache
def standing_ray(**variables):
    """The option and the variables for a Ray on loopback that lasts as long as the tests."""
    env = {"RAY_AUTH_TOKEN": secrets.token_hex(32), "RAY_AUTH_MODE": "token"}
    env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    head = subprocess.Popen(
        [sys.executable, "-c", _HEAD], env=os.environ | env | variables, cwd="/", **pipes
    )
    atexit.register(head.communicate)
    return f"--address={head.stdout.readline().strip()}", env


def submit(folder, job, *options, code=0, out="run", standing=False, **how):
    """Writes the job's text into the folder, and runs it there. `standing` saves starting a Ray."""
    if standing:
        address, how["env"] = standing_ray()
        options += (address,)
    if isinstance(job, str):
        (folder / "job.yaml").write_text(job)
        job = "job.yaml"
    done = orchestrate("submit", job, "--out", out, *options, cwd=folder, **how)
    assert done.returncode == code, done.stdout + done.stderr
    return Submitted(folder / out, done)
