"""Turns validation errors into messages with the file, line, key and a remedy."""

import re
from collections.abc import Sequence

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from orchestrator.core.network_keys import NamedInput
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError
from orchestrator.spec.document import Located
from orchestrator.spec.expect import Expect
from orchestrator.spec.job import Entry, Job, Measure, Only, Sweep, TrialMeasure

MAX_SHOWN = 10
EXAMPLE = "benchmarks: [{model: resnet18_v1}]"
Location = Sequence[str | int]

_HOMES: dict[type[BaseModel], str] = {
    Job: "at the top of the job",
    Measure: "under the job's measure",
    Entry: "in an entry of benchmarks",
}
_SHAPES = {
    "model_type": "must hold key: value pairs.",
    "dict_type": "must hold key: value pairs.",
    "list_type": "must be a list. Start each item with '- ', or write [a, b].",
    "string_pattern_mismatch": "holds a character that cannot stand here. Remove it.",
    "too_short": f"is empty. Give at least one entry, as in {EXAMPLE}.",
}


def problem(document: Located, location: Location, message: str) -> InputError:
    return InputError(_line(document, location, message))


def invalid(document: Located, error: ValidationError, model: type[BaseModel] = Job) -> InputError:
    errors = error.errors(include_url=False)
    lines = [
        _line(document, item["loc"], _explain(document, item, model)) for item in errors[:MAX_SHOWN]
    ]
    if len(errors) > MAX_SHOWN:
        lines.append(f"... and {len(errors) - MAX_SHOWN} more.")
    return InputError("\n".join(dict.fromkeys(lines)))


def _keys(location: Location) -> list[str]:
    return [step for step in location if isinstance(step, str) and step != "[key]"]


def _line(document: Located, location: Location, message: str) -> str:
    return f"{document.find(location).origin}: {_keys(location)[-1][:60]}: {message}"


def _explain(document: Located, error: ErrorDetails, model: type[BaseModel]) -> str:
    location = error["loc"]
    if error["type"] == "extra_forbidden":
        if re.fullmatch(r"[\d.]+%?", str(location[-1])):
            return "a comma has split a number. Write it without one."
        if model is not Job:
            return f"unknown key. {suggestion(str(location[-1]), model.model_fields)}"
        return _unknown_key(_keys(location))
    if error["type"] == "missing":
        example = f", as in {EXAMPLE}" if location[-1] == "benchmarks" else ""
        return f"is missing. Add it{example}."
    if error["type"] == "value_error":
        text = document.find(location).text
        cause = str(error["ctx"]["error"])
        return f"{text[:60]!r} {cause}" if text and location[-1] != "[key]" else cause
    return _SHAPES.get(error["type"], f"{error['msg']}.")


def _unknown_key(keys: list[str]) -> str:
    *parents, key = keys
    sections: dict[str, type[BaseModel]] = {
        "benchmarks": Entry,
        "defaults": Sweep,
        "exclude": Sweep,
        "only": Only,
        "expect": Expect,
        "measure": Measure if len(parents) == 1 else TrialMeasure,
    }
    section = sections.get(parents[-1], NamedInput) if parents else Job
    for model, home in _HOMES.items():
        if key in model.model_fields:
            return f"unknown key here. It belongs {home}."
    return f"unknown key. {suggestion(key, section.model_fields)}"
