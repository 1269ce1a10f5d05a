"""The files of a job in a bundle. They keep the names that the job gives them."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from orchestrator.core.values import STRICT
from orchestrator.errors import InputError
from orchestrator.spec.files import JobFiles
from orchestrator.spec.prompts import read_prompts
from orchestrator.spec.sources import read_source, source_of

BUNDLED_JOB, INDEX = "bundled-job.yaml", "index.json"
_NAMING_FILES = {
    *("model", "weights", "data", "prompts", "requirements", "image", "command", "server", "flags"),
    *("files", "reference", "benchmarks", "defaults"),
}


class Index(BaseModel):
    """Each path is relative to the job's folder in the bundle, or else is the node's own."""

    model_config = STRICT

    # Each one's folder, and its files with the main one first.
    models: dict[str, tuple[str, list[str]]] = {}
    weights: dict[str, str] = {}
    prompts: dict[str, str] = {}
    data_folders: dict[str, str] = {}
    requirements: dict[str, list[str]]
    exported: dict[str, str]
    reference: str | None
    builds: list[str]


def read_bundled(job: JobFiles, folder: Path, overrides: Sequence[str]) -> None:
    for key in (setting.partition("=")[0].strip() for setting in overrides):
        if key.rpartition(".")[2] in _NAMING_FILES:
            raise InputError(f"--set {key}: a bundle's files are fixed. Make another bundle.")
    folder = folder.absolute()
    index = Index.model_validate_json((folder / INDEX).read_bytes())
    for name, (home, files) in index.models.items():
        job.models[name] = source_of(folder / home, [folder / home / file for file in files])
    for name, path in index.weights.items():
        job.weights[name] = read_source(folder / path, [])
    for name, path in index.prompts.items():
        job.weights[name] = read_prompts(read_source(folder / path, []))
    for name, path in index.data_folders.items():
        job.data_folders[name] = str(folder / Path(path).expanduser())
    job.requirements, job.exported, job.builds = index.requirements, index.exported, index.builds
    job.reference = folder / index.reference if index.reference else None
