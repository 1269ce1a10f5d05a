"""Finds and reads the files and folders that a job names."""

import glob
import os
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.core.models import is_function, model_file
from orchestrator.core.values import suggestion
from orchestrator.spec.checks import given_values
from orchestrator.spec.document import Located
from orchestrator.spec.job import Job
from orchestrator.spec.problems import Location, problem
from orchestrator.spec.sources import Source, exported_weights, read_source


@dataclass
class JobFiles:
    """Each is keyed by the text that names it in a case."""

    models: dict[str, Source] = field(default_factory=dict)
    weights: dict[str, Source] = field(default_factory=dict)
    data_folders: dict[str, str] = field(default_factory=dict)
    reference: Path | None = None
    # The widest permissions for the run's files, which quote the job and its models.
    mode: int = 0o666


def read_files(root: Located, spec: Job, job: JobFiles, folder: Path) -> dict[str, str]:
    """Fills in the job's files, and returns the weights that lie beside exported models."""

    def locate(location: Location, name: str) -> Path:
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for ~nobody)
        typed_in_a_shell = root.find(location).origin.startswith("--")
        base = Path() if typed_in_a_shell and os.path.lexists(path) else folder
        return Path(os.path.normpath(base.absolute() / path))

    def read(location: Location, path: Path) -> Source:
        try:
            return read_source(path, extra)
        except OSError as error:
            near = sorted(glob.glob(f"*{glob.escape(path.suffix)}", root_dir=path.parent))[:20]  # noqa: PTH207
            hint = suggestion(path.name, near) if near else "Paths are relative to the job."
            cause = f"cannot read {error.filename}: {error.strerror}. {hint}"
            raise problem(root, location, cause) from None

    extra: list[Path] = []
    for index, pattern in enumerate(spec.files):
        names = glob.glob(os.path.expanduser(pattern), root_dir=folder, recursive=True)  # noqa: PTH111, PTH207
        paths = [path for name in names if (path := locate([], name)).is_file()]
        if not paths:
            cause = f"no file matches {pattern!r}. Paths are relative to the job."
            raise problem(root, ["files", index], cause)
        extra += paths

    if spec.expect and spec.expect.reference:
        job.reference = locate(["expect", "reference"], spec.expect.reference)

    exported = {}
    for location, model in given_values(spec, "model"):
        if (name := model_file(model)) and model not in job.models:
            path = locate(location, name)
            job.models[model] = read(location, path)
            job.mode &= job.models[model].mode
            if not is_function(model) and (weights := exported_weights(path)):
                exported[model] = str(Path(name).with_name(weights.name))
                job.weights[exported[model]] = read(location, weights)
    for location, name in given_values(spec, "weights"):
        if name not in job.weights:
            job.weights[name] = read(location, locate(location, name))
    for location, name in given_values(spec, "data"):
        if name not in ("synthetic", "mnist"):
            job.data_folders[name] = str(locate(location, name))
    return exported
