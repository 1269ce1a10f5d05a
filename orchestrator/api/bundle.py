"""Packs a job and all that it needs into one file, for a machine with no network."""

import os
import platform
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.api.reference import Reference
from orchestrator.core.case import Case
from orchestrator.core.images import image_path, is_apptainers
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError
from orchestrator.node import layers
from orchestrator.node.bundle_file import Content, check_output, write_bundle
from orchestrator.node.cache import files_in
from orchestrator.node.containers.images import SavedImage
from orchestrator.node.data_folders import MODEL_FILES
from orchestrator.node.environments import CLIENT_LOCK, ENVIRONMENTS
from orchestrator.node.hub import HubFiles
from orchestrator.node.mnist import Mnist
from orchestrator.node.portable import archive, programs
from orchestrator.node.portable_python import OWN_VERSION, PortablePython, version_for
from orchestrator.node.relay import Say
from orchestrator.node.supplies import Supply, fetched
from orchestrator.node.wheels import Wheels
from orchestrator.planning.anywhere import possible_cases
from orchestrator.planning.hub_models import hub_model
from orchestrator.planning.plan import needs_client
from orchestrator.records.run import Software
from orchestrator.spec.bundled import BUNDLED_JOB, INDEX, Index
from orchestrator.spec.load import LoadedJob
from orchestrator.spec.secrets import without_home

# What the load client may have to run on, in an image or a Python of the job's own.
_ANY_PYTHON = ("3.9", "3.10", "3.11", "3.12", "3.13")


def bundle(
    job: LoadedJob,
    output: str | os.PathLike[str],
    *,
    environments: Sequence[str] = (),
    say: Say = lambda _: None,
) -> str:
    """Returns the file's SHA-256. Without `environments`, it has all that the job may need."""
    check_output(Path(output))
    job.complete_secrets()
    Reference(job)  # it raises if the run cannot be read
    cases = _cases(job, environments)
    builds = sorted({build for _, build in cases if build})
    files = _job_files(job, [case for case, _ in cases], builds, say)
    say(f"Packing orchestrate, Python {OWN_VERSION} and {', '.join(builds) or 'the job'}.")
    parts = programs(with_reports=True)
    with ThreadPoolExecutor() as pool:
        archives = pool.map(lambda part: (f"{part.place}.tar.gz", archive(part, say)), parts)
        for place, folder in _supplies(job, cases, say).items():
            files |= _files_of(folder, place)
        files |= dict(archives)
    return write_bundle(Path(output), parts, files, job.mode)


def _cases(job: LoadedJob, environments: Sequence[str]) -> list[tuple[Case, str | None]]:
    architecture = f"{platform.system()} {platform.machine()}"
    cases = [pair for wanted in job.cases for pair in possible_cases(wanted.case, architecture)]
    if not cases:
        raise InputError("No case of the job could run anywhere. See why with orchestrate plan.")
    builds = sorted({build for _, build in cases if build})
    for name in environments:
        if name not in builds:
            hint = suggestion(name, builds) if builds else "Remove it."
            raise InputError(f"--with {name}: the job has no use for that environment. {hint}")
    return [(case, build) for case, build in cases if build in (None, *(environments or builds))]


def _supplies(job: LoadedJob, cases: list[tuple[Case, str | None]], say: Say) -> dict[str, Path]:
    """Each one's folder here, by its place in the bundle."""
    folders: dict[str, Path] = {}

    def add(supply: Supply) -> Path:
        if supply.place not in folders:
            folders[supply.place] = fetched(supply, say)
        return folders[supply.place]

    for case, build in {(c.environment(b), needs_client(c)): (c, b) for c, b in cases}.values():
        pythons: Sequence[str] = _ANY_PYTHON
        if build:
            pythons = [python := version_for(ENVIRONMENTS[build])]
            add(Wheels.of(ENVIRONMENTS[build], python))
            if python != OWN_VERSION:
                add(PortablePython(python))
            if case.requirements:
                software = _software(case, build)
                if not (lock := layers.pinned_lock(software)):
                    lock = (add(layers.Resolution(software, python)) / "lock.txt").read_text()
                add(layers.wheels_of(lock, python))
        elif case.image and not image_path(case.image):
            add(SavedImage(_docker_name(case.image)))
        for python in pythons if needs_client(case) else ():
            add(layers.wheels_of(CLIENT_LOCK.read_text(), python))
    for case, _ in cases:
        if case.path("data") == "mnist":
            add(Mnist())
        if (model := hub_model(case, job)) and not model.folder:
            add(HubFiles(model, job.secrets.known.get("HF_TOKEN")))
    return folders


def _software(case: Case, build: str) -> Software:
    name, requirements = case.environment(build), case.requirements
    return Software(
        hardware="", name=name, is_image=False, runtime="process", requirements=requirements
    )


def _docker_name(image: str) -> str:
    if is_apptainers(name := image.removeprefix("docker://")):
        raise InputError(f"image: {image} cannot be packed. Pull it, and name its SIF file.")
    return name


def _job_files(job: LoadedJob, cases: list[Case], builds: list[str], say: Say) -> Content:
    files: Content = {}
    index = Index(
        requirements=job.requirements,
        exported=job.exported,
        reference=job.reference and "reference",
        builds=builds,
    )
    for name, source in job.models.items():
        home = f"code/{source.digest[:12]}"
        index.models[name] = home, list(dict.fromkeys([source.main, *source.files]))
        files |= {f"{home}/{path}": content for path, content in source.files.items()}
    prompts = {case.path("prompts") for case in cases}
    for name, source in job.weights.items():
        place = f"weights/{source.digest[:12]}/{Path(source.origin).name}"
        (index.prompts if name in prompts else index.weights)[name] = place
        files[place] = Path(source.origin)
    for number, (name, path, is_packed) in enumerate(_named_paths(job, cases)):
        index.data_folders[name] = f"data/{number}/{path.name}"
        if is_packed:
            files |= _files_of(path, index.data_folders[name])
        else:
            index.data_folders[name] = without_home(str(path))
            say(f"{name} is not packed. The other machine must have it.")
    for python in sorted({case.python for case in cases if case.python}):
        say(f"python: {python} is not packed. The other machine must have it.")
    for name in ("run.json", "trials.jsonl", "job.yaml"):
        if job.reference and (job.reference / name).exists():
            files[f"reference/{name}"] = job.reference / name
    # The models are in the bundle, so whoever runs it needs no token.
    secrets = [name for name in job.spec.secrets if name != "HF_TOKEN"]
    shipped = replace(job, spec=job.spec.model_copy(update={"secrets": secrets}))
    files |= {BUNDLED_JOB: shipped.resolved().encode(), INDEX: index.model_dump_json().encode()}
    return {f"job/{name}": content for name, content in files.items()}


def _named_paths(job: LoadedJob, cases: list[Case]) -> Iterator[tuple[str, Path, bool]]:
    """With whether each is packed. A server's line may name a program, or any folder at all."""
    images = {case.image for case in cases}
    needed = images | {name for case in cases for name in (case.path("data"), case.code)}
    in_lines = {name for case in cases for name in case.data_names[1:]}
    for name, text in job.data_folders.items():
        path = Path(text)
        if name in images and path.is_dir():
            raise InputError(f"image: {name} is a folder. Build a SIF file of it, and name that.")
        if name in needed and not (path.is_file() or files_in(path)):
            raise InputError(f"{path} is missing or empty. Make the bundle where it is.")
        is_model = path.suffix in MODEL_FILES or (path / "config.json").exists()
        is_beside = path.is_file() and not name.startswith(("/", "<"))
        if name in needed or name in in_lines:
            yield name, path, name in needed or is_beside or (is_model and path.exists())


def _files_of(path: Path, place: str) -> Content:
    """Hidden ones, such as .git and .env, stay here."""
    if path.is_file():
        return {place: path}
    names = (str(file.relative_to(path)) for file in files_in(path))
    return {f"{place}/{name}": path / name for name in names if "/." not in f"/{name}"}
