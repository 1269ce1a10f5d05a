"""Writes the pages of docs/reference from the models: `python docs/generate.py`.

A key's meaning is its description. A field's is the comment above it, or its docstring.
"""

import inspect
import json
import re
import types
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from orchestrator.core.case import Case
from orchestrator.core.serving_params import Slo
from orchestrator.records.base import adapter
from orchestrator.records.comparison import Comparisons
from orchestrator.records.result import Report
from orchestrator.spec.demand import Demand
from orchestrator.spec.expect import Expect
from orchestrator.spec.job import Entry, Job, Measure, Only, TrialMeasure
from orchestrator.spec.keys import DEFAULTS, FIELDS
from orchestrator.spec.price import Price
from orchestrator.workloads import WORKLOADS
from orchestrator.workloads.command import Reading

FOLDER = Path(__file__).with_name("reference")
_NOTICE = "<!-- docs/generate.py writes this page from the models. Edit those. -->\n"
_NAMES = {int: "integer", float: "number", str: "text", bool: "true or false", type(None): "null"}
_KEY_GROUPS: dict[str, type[BaseModel]] = {
    "Under `measure`": Measure,
    "Under `only`": Only,
    "Under `expect`": Expect,
    "Under `slo`": Slo,
    "In a command's `metrics`": Reading,
    "In a price file": Price,
    "In a demand file": Demand,
}


def _table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = (f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))
    return "".join(lines)


def meaning(model: type, name: str) -> str:
    if (field := getattr(model, "model_fields", {}).get(name)) and field.description:
        return str(field.description)
    for owner in (owner for owner in model.__mro__ if owner.__module__.startswith("orchestrator")):
        if isinstance(member := getattr(owner, name, None), property) and member.__doc__:
            return " ".join(member.__doc__.split())
        source = inspect.getsource(owner)
        if above := re.search(rf"((?:^    # .*\n)+)    {name}:", source, re.MULTILINE):
            return " ".join(line[6:] for line in above[1].splitlines())
    return ""


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return [f"`{value}`" for value in get_args(annotation)]
    parts = (
        get_args(annotation)[:1] if get_origin(annotation) is Annotated else get_args(annotation)
    )
    return [choice for part in parts for choice in _choices(part)]


def _key_row(model: type[BaseModel], name: str, field: FieldInfo, default: Any) -> list[str]:
    is_plain = isinstance(default, str | int | float)
    shown = f"`{default if isinstance(default, str) else json.dumps(default)}`" if is_plain else ""
    choices = list(WORKLOADS) if name == "mode" else _choices(field.annotation)
    among = f" One of {', '.join(f'`{c.strip(chr(96))}`' for c in choices)}." if choices[1:] else ""
    return [f"`{name}`", shown, (field.description or meaning(model, name)) + among]


def _keys_of(model: type[BaseModel], without: Iterable[str] = ()) -> str:
    fields = {name: field for name, field in model.model_fields.items() if name not in without}
    rows = [_key_row(model, name, field, field.default) for name, field in fields.items()]
    return _table(["key", "default", "meaning"], rows)


def keys_page() -> str:
    def modes(name: str) -> str:
        having = [mode for mode, workload in WORKLOADS.items() if name in workload.defaults]
        return ", ".join(having)

    common = [_key_row(Case, name, FIELDS[name], DEFAULTS[name]) for name in Case.model_fields]
    own = [
        [*_key_row(Case, name, field, DEFAULTS[name]), modes(name)]
        for name, field in FIELDS.items()
        if name not in Case.model_fields
    ]
    sections = {
        "At the top of a job": _keys_of(Job),
        "In an entry": _keys_of(Entry, FIELDS),
        "Case keys of every mode": _table(["key", "default", "meaning"], common),
        "Case keys of some modes": _table(["key", "default", "meaning", "modes"], own),
        **{title: _keys_of(model) for title, model in _KEY_GROUPS.items()},
    }
    opening = (
        "# Keys\n\n[Job files](../jobs.md) says how keys sweep. A time is in seconds, or is "
        "written like `10m`.\nA share is a fraction, or is written like `2%`.\n"
    )
    return (
        _NOTICE + opening + "".join(f"\n## {title}\n\n{text}" for title, text in sections.items())
    )


def _type(annotation: Any, found: list[type]) -> str:
    """Adds the models that it mentions to `found`."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type(parts[0], found)
    if origin is Literal:
        return ", ".join(_choices(annotation))
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(_type(part, found) for part in parts))
    if origin in (list, tuple):
        return f"list of {_type(parts[0], found)}"
    if origin is dict:
        return f"map to {_type(parts[1], found)}"
    if annotation in (Case, TrialMeasure):
        return "[keys](keys.md)"
    if isinstance(annotation, type) and (
        issubclass(annotation, BaseModel) or is_dataclass(annotation)
    ):
        found += [annotation] if annotation not in found else []
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    return _NAMES.get(annotation, "text")


def _written(model: type) -> dict[str, Any]:
    """The type of each field that JSON has."""
    kinds = get_type_hints(model, include_extras=True)
    schema = adapter(model).json_schema(mode="serialization")
    return {
        name: kinds.get(name) or get_type_hints(getattr(model, name).fget)["return"]
        for name in schema["properties"]
    }


def json_fields() -> Iterator[tuple[type, list[list[str]]]]:
    models: list[type] = [Report, Comparisons]
    for model in models:  # it grows
        kinds = _written(model)
        yield (
            model,
            [[f"`{n}`", _type(kind, models), meaning(model, n)] for n, kind in kinds.items()],
        )


def json_page() -> str:
    text = (
        "# JSON fields\n\n`report.json` is a [Report](#report). `compare --format json` prints "
        "[Comparisons](#comparisons).\nA figure that was not measured is null.\n"
    )
    for model, rows in json_fields():
        # A dataclass with no docstring has its signature there.
        has_about = model.__doc__ and not model.__doc__.startswith(f"{model.__name__}(")
        about = f"{' '.join(str(model.__doc__).split())}\n\n" if has_about else ""
        text += f"\n## {model.__name__}\n\n{about}{_table(['field', 'type', 'meaning'], rows)}"
    return _NOTICE + text


def pages() -> dict[Path, str]:
    return {FOLDER / "keys.md": keys_page(), FOLDER / "json.md": json_page()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, page in pages().items():
        path.write_text(page, encoding="utf-8")
