"""From a job file and its overrides to checked cases and the files that they need."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.spec import document
from orchestrator.spec.case import Case
from orchestrator.spec.catalog import BUILT_IN, INPUTS, TRANSFORMERS
from orchestrator.spec.document import Located
from orchestrator.spec.engines import ENGINES
from orchestrator.spec.expand import axes_of, cases_of, count_cases
from orchestrator.spec.expect import Expect
from orchestrator.spec.job import BATCH_KEYS, Entry, Job, TrialMeasure
from orchestrator.spec.models import is_function, model_file
from orchestrator.spec.overrides import override
from orchestrator.spec.problems import EXAMPLE, Location, invalid, problem
from orchestrator.spec.settle import engine_has
from orchestrator.spec.sources import Source, exported_weights, read_source
from orchestrator.spec.values import suggestion

MAX_CASES = 100_000


class Wanted(NamedTuple):
    """A case, with what its entry says of it."""

    case: Case
    measure: TrialMeasure
    weight: float
    required: bool
    min_throughput: float | None


@dataclass
class LoadedJob:
    """A valid job. Its files and folders are keyed by the text that names them in a case."""

    name: str
    spec: Job
    cases: list[Wanted] = field(default_factory=list)
    models: dict[str, Source] = field(default_factory=dict)
    weights: dict[str, Source] = field(default_factory=dict)
    data_folders: dict[str, str] = field(default_factory=dict)
    reference: Path | None = None

    def resolved(self) -> str:
        """The job as YAML, with overrides applied and its settings spelt out."""
        settings = self.spec.model_dump(mode="json", exclude={"defaults", "benchmarks"})
        given = self.spec.model_dump(mode="json", exclude_unset=True)
        whole = given | settings | {"name": self.name}
        ordered = {key: whole[key] for key in Job.model_fields if key in whole}
        return yaml.safe_dump(ordered, sort_keys=False, allow_unicode=True, default_flow_style=None)


def load_job(path: str | os.PathLike[str], overrides: Sequence[str] = ()) -> LoadedJob:
    """Reads a job file. Each override is a `KEY=VALUE`, as for `--set`."""
    file = Path(path)
    return load_document(document.read(file), file, overrides)


def read_spec(path: Path) -> Job:
    """The job's settings alone, without the files that it names."""
    return _validate(document.read(path), ())[1]


def _validate(root: Located, overrides: Sequence[str]) -> tuple[Located, Job]:
    if not isinstance(root.value, dict):
        raise InputError(f"{root.origin}: this is not a job. The smallest is {EXAMPLE}.")
    for setting in overrides:
        root = override(root, setting)
    try:
        spec = Job.model_validate(root.plain())
    except ValidationError as error:
        raise invalid(root, error) from None
    # A bare `expect:`, or a least throughput, asks for the gate too.
    asked = "expect" in root.value and root.value["expect"].text == ""
    if spec.expect is None and (asked or any(entry.min_throughput for entry in spec.benchmarks)):
        spec = spec.model_copy(update={"expect": Expect()})
    if "expect" in root.value and spec.expect and "placement" not in spec.model_fields_set:
        spec = spec.model_copy(update={"placement": "each_device"})
    return root, spec


def load_document(root: Located, file: Path, overrides: Sequence[str]) -> LoadedJob:
    root, spec = _validate(root, overrides)
    _check_entries(root, spec)
    _check_engines(root, spec)

    job = LoadedJob(spec.name or file.stem, spec)
    exported = _read_files(root, job, file.parent)
    for entry in spec.benchmarks:
        measure = spec.measure_of(entry)
        for case in cases_of(spec, entry):
            if case.model in exported and not case.weights:
                case = case.model_copy(update={"weights": exported[case.model]})
            own = measure
            if case.duration:
                own = _for_sustained_load(measure, entry, case.duration)
                case = case.model_copy(update={"device_count": "all"})
            job.cases.append(Wanted(case, own, entry.weight, entry.required, entry.min_throughput))
    if not job.cases:
        raise problem(root, ["benchmarks"], "exclude leaves no case. Narrow it.")
    return job


def _for_sustained_load(measure: TrialMeasure, entry: Entry, duration: float) -> TrialMeasure:
    repeats = (
        measure.repeats if entry.measure and "repeats" in entry.measure.model_fields_set else 1
    )
    return measure.model_copy(update={"repeats": repeats, "timeout": measure.timeout + duration})


def _check_entries(root: Located, spec: Job) -> None:
    total = 0
    for number, entry in enumerate(spec.benchmarks):
        total += count_cases(spec, entry, MAX_CASES)
        if total > MAX_CASES:
            cause = f"the job has over {MAX_CASES:,} cases. Shorten its lists, or split it."
            raise problem(root, ["benchmarks", number], cause)

    every_model: set[str] = set()
    for number, entry in enumerate(spec.benchmarks):
        here: Location = ["benchmarks", number]
        axes = axes_of(spec, entry)
        if "model" not in axes:
            raise problem(root, [*here, "model"], "is missing. Add one, such as resnet18_v1.")
        if not all(pattern.axes() for pattern in entry.exclude):
            raise problem(root, [*here, "exclude"], "has an empty item. Give it keys to match.")
        shapes = [shape for shape in axes.get("input", []) if isinstance(shape, str)]
        if INPUTS.keys() & axes["model"] and any(shape.count("x") != 2 for shape in shapes):
            raise problem(
                root,
                [*(here if "input" in entry.axes() else ["defaults"]), "input"],
                "built-in models take channels x height x width. Write it like 3x224x224; "
                "a list would sweep its items.",
            )
        _check_keys(root, here, entry.axes(), set(axes["model"]))
        every_model.update(axes["model"])
    _check_keys(root, ["defaults"], spec.defaults.axes(), every_model)


def _check_keys(root: Located, here: Location, axes: dict[str, Any], models: set[str]) -> None:
    if axes.keys() >= set(BATCH_KEYS):
        raise problem(root, [*here, "global_batch_size"], "contradicts batch_size. Keep one.")
    if any(axes.get("args", [])) and not any(map(is_function, models)):
        cause = "go to a file.py:function model, and there is none here. Remove them."
        raise problem(root, [*here, "args"], cause)
    if any(axes.get("classes", [])) and not models & INPUTS.keys():
        raise problem(root, [*here, "classes"], "is for built-in image models. Pass it in args.")
    if any(axes.get("sequence_length", [])) and not models & TRANSFORMERS.keys():
        cause = "is for the built-in transformers. Give your own model an input."
        raise problem(root, [*here, "sequence_length"], cause)


def _check_engines(root: Located, spec: Job) -> None:
    """With several engines, a model that one lacks is only skipped there."""
    engines = [axes_of(spec, entry).get("engine", ["mxnet"]) for entry in spec.benchmarks]
    for number, location, model in _given(spec, "model"):
        if not any(engine_has(engine, model) for engine in engines[number]):
            own, other = engines[number][0], next(one for one in ENGINES if engine_has(one, model))
            hint = suggestion(model, sorted(ENGINES[own].models)) if model in BUILT_IN else ""
            cause = f"{model!r} is not a network of {own}. {hint} For {model}, use engine: {other}."
            raise problem(root, location, " ".join(cause.split()))


def _given(spec: Job, key: str) -> Iterator[tuple[int, Location, str]]:
    """Each value of a case key that some entry uses, with the entry's number and its place."""
    for number, entry in enumerate(spec.benchmarks):
        here: Location = ["benchmarks", number] if key in entry.axes() else ["defaults"]
        for index, value in enumerate(axes_of(spec, entry).get(key, [])):
            if value is not None:
                yield number, [*here, key, index], value


def _read_files(root: Located, job: LoadedJob, folder: Path) -> dict[str, str]:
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
    for index, pattern in enumerate(job.spec.files):
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        found = [path for name in names if (path := locate([], name)).is_file()]
        if not found:
            cause = f"no file matches {pattern!r}. Paths are relative to the job."
            raise problem(root, ["files", index], cause)
        extra += found

    if job.spec.expect and job.spec.expect.reference:
        job.reference = locate(["expect", "reference"], job.spec.expect.reference)

    exported = {}
    for _, location, model in _given(job.spec, "model"):
        if (name := model_file(model)) and model not in job.models:
            path = locate(location, name)
            job.models[model] = read(location, path)
            if not is_function(model) and (weights := exported_weights(path)):
                exported[model] = str(Path(name).with_name(weights.name))
                job.weights[exported[model]] = read(location, weights)
    for _, location, name in _given(job.spec, "weights"):
        if name not in job.weights:
            job.weights[name] = read(location, locate(location, name))
    for _, location, name in _given(job.spec, "data"):
        if name not in ("synthetic", "mnist"):
            job.data_folders[name] = str(locate(location, name))
    return exported
