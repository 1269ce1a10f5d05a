"""The shipped jobs, and the schema that editors use for jobs."""

import json
import os
from pathlib import Path
from typing import Any

from orchestrator.atomic import write_atomically
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError
from orchestrator.shipped import shipped
from orchestrator.spec.job import Job

SCHEMA_FILE = "job.schema.json"


def shipped_jobs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("jobs").glob("*.yaml"))}


def starters() -> dict[str, Path]:
    """Jobs for the user's own work. Each comes with the other files in its folder."""
    return {path.stem: path for path in sorted(shipped("jobs").glob("starters/*/*.yaml"))}


def examples() -> dict[str, Path]:
    others = sorted((shipped("jobs") / "purchase").glob("*.yaml"))
    others.append(shipped("jobs") / "slurm.sh")
    return shipped_jobs() | starters() | {path.stem: path for path in others}


def summary(path: Path) -> str:
    if path.suffix == ".sh":
        return "A batch script that runs a job on a Slurm allocation."
    return path.read_text(encoding="utf-8").splitlines()[0].lstrip("# ")


def job_schema() -> dict[str, Any]:
    return Job.model_json_schema()


def schema_text() -> str:
    return json.dumps(job_schema(), indent=1) + "\n"


def init_job(name: str) -> Path:
    """Writes a shipped job here, with the schema beside it. A job is never overwritten."""
    jobs = examples()
    stem = Path(name).stem.lower().replace("_", "-")
    if stem not in jobs:
        raise InputError(f"There is no shipped job {name}. {suggestion(stem, jobs)}")
    target, is_job = Path(jobs[stem].name), stem in shipped_jobs() | starters()
    scripts = sorted(jobs[stem].parent.glob("*.py"))
    for path in (target, *scripts):
        if os.path.lexists(path.name):
            raise InputError(f"{path.name} exists already. Move it, or work in another folder.")
    for path in scripts:
        write_atomically(Path(path.name), path.read_bytes())
    if is_job and not os.path.lexists(SCHEMA_FILE):
        write_atomically(Path(SCHEMA_FILE), schema_text().encode())
    header = f"# yaml-language-server: $schema={SCHEMA_FILE}\n" if is_job else ""
    write_atomically(target, header.encode() + jobs[stem].read_bytes())
    return target
