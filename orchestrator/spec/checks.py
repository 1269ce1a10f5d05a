"""What is wrong with a job whose keys are each valid."""

from collections.abc import Iterator
from typing import Any

from orchestrator.spec.case import BATCH_KEYS
from orchestrator.spec.catalog import BUILT_IN, INPUTS, TRANSFORMERS
from orchestrator.spec.document import Located
from orchestrator.spec.engines import ENGINES
from orchestrator.spec.expand import axes_of, count_cases
from orchestrator.spec.job import Job
from orchestrator.spec.models import is_function
from orchestrator.spec.problems import Location, problem
from orchestrator.spec.settle import engine_has
from orchestrator.spec.values import suggestion

MAX_CASES = 100_000


def check(root: Located, spec: Job) -> None:
    _check_entries(root, spec)
    _check_engines(root, spec)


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
    for number, location, model in given_values(spec, "model"):
        if not any(engine_has(engine, model) for engine in engines[number]):
            own, other = engines[number][0], next(one for one in ENGINES if engine_has(one, model))
            hint = suggestion(model, sorted(ENGINES[own].models)) if model in BUILT_IN else ""
            cause = f"{model!r} is not a network of {own}. {hint} For {model}, use engine: {other}."
            raise problem(root, location, " ".join(cause.split()))


def given_values(spec: Job, key: str) -> Iterator[tuple[int, Location, str]]:
    """Each value of a case key that some entry uses, with the entry's number and its place."""
    for number, entry in enumerate(spec.benchmarks):
        here: Location = ["benchmarks", number] if key in entry.axes() else ["defaults"]
        for index, value in enumerate(axes_of(spec, entry).get(key, [])):
            if value is not None:
                yield number, [*here, key, index], value
