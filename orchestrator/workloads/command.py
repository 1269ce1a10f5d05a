"""`command`: any program, with metrics from its output or from a JSON file that it writes."""

import itertools
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue

from orchestrator.core import values
from orchestrator.core.case import Case, Engine
from orchestrator.core.workload import Axes, Measured, Params, Workload, param
from orchestrator.core.workload_spec import Label, Metric, WorkloadSpec

WALL_TIME = Metric(name="wall_time", unit="s", higher_is_better=False)
# As in worker/workloads/command.py, which fills them in. `{{name}}` is the text `{name}`.
_PLACEHOLDER = re.compile(r"\{\{\w+\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_ALWAYS_KNOWN = ("device_count", "nodes")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
MAX_LABEL_LENGTH = 60


def placeholders(text: str) -> set[str]:
    return set(filter(None, _PLACEHOLDER.findall(text)))


def _command(text: str) -> str:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise ValueError(f"cannot be split into words: {error}. Check its quotes.") from None
    if not words:
        raise ValueError("is empty. Write a program and its arguments.")
    unquoted = re.sub(r"""'[^']*'|"[^"]*"|\\.|<(home|secret:\w+)>""", "_", text)
    if operator := re.search("[|;&<>]", unquoted):
        raise ValueError(
            f"has {operator[0]}, and no shell reads it. Put the line in a script, or quote it."
        )
    if re.match(r"\w+=", words[0]):
        raise ValueError("begins with a variable, and no shell reads it. Set it under env.")
    if any(map(placeholders, _shell_scripts(words))):
        raise ValueError(
            "would let a shell read a swept value as code. "
            """Pass it after the script, as in: sh -c 'echo "$1"' sh {name}"""
        )
    return text


def _shell_scripts(words: list[str]) -> Iterator[str]:
    """The text that each `sh -c` among the words would run: its first that is no option."""
    for start in (index for index, word in enumerate(words) if PurePath(word).name in _SHELLS):
        runs_text = False
        for before, word in itertools.pairwise(words[start:]):
            if word.startswith(("-", "+")):
                runs_text = runs_text or bool(re.fullmatch(r"-[A-Za-z]*c[A-Za-z]*", word))
            elif not re.fullmatch(r"[-+][A-Za-z]*[oO]|--rcfile|--init-file", before):
                if runs_text:
                    yield word
                break


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"is no regular expression: {error}. Put it in single quotes.") from None
    if groups != 1:
        raise ValueError(r"needs one group, round the figure, as in '([\d.]+) images/s'.")
    return text


class Reading(BaseModel):
    """Where one metric is found."""

    model_config = values.STRICT

    pattern: Annotated[values.Text, AfterValidator(_pattern)] | None = Field(
        None, description="A regular expression for the output. Its last match counts."
    )
    file: values.Text | None = Field(None, description="A JSON file that the command writes.")
    key: values.Text | None = Field(None, description="In that file, such as jobs.0.read.iops.")
    unit: values.Text
    higher_is_better: values.Flag | None = Field(None, description="True, unless it is a time.")


_TIME = re.compile(
    r"(nano|micro|milli|[num\u00b5\u03bc])?-?(s|secs?|seconds?)|mins?|minutes?|h|hrs?|hours?|days?",
    re.IGNORECASE,
)


def _readings(given: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(given, dict):
        raise ValueError(
            "must name each metric, as in {speed: {pattern: '(.+) it/s', unit: it/s}}."
        )
    readings = {}
    for name, keys in given.items():
        if not re.fullmatch(r"\w{1,60}", name) or name == WALL_TIME.name:
            raise ValueError(f"cannot be called {name!r}. Use another name, of letters and _.")
        if not isinstance(keys, dict) or ("pattern" in keys) == ("file" in keys):
            raise ValueError(f"{name} needs a unit, and either a pattern or a file.")
        reading = Reading.model_validate(keys)
        is_time = _TIME.fullmatch(re.split(r"/| per | a ", reading.unit)[0].strip())
        readings[name] = {"higher_is_better": not is_time} | reading.model_dump(exclude_none=True)
    return readings


Readings = Annotated[
    dict[str, dict[str, JsonValue]],
    BeforeValidator(_readings, json_schema_input_type=dict[str, Reading]),
]


class CommandParams(Params):
    command: Annotated[values.Text, AfterValidator(_command)] = param(
        ..., "A program and its arguments, with {name} for each of args. No shell reads it."
    )
    args: dict[str, JsonValue] = param({}, "Values for the command's placeholders.", "arguments")
    metrics: Readings = param({}, "The first decides verdicts. With none, it is the wall time.")
    data: values.Text | None = param(None, "A folder that each node has, for {data}.", "source")


class Command(Workload[CommandParams]):
    Params = CommandParams
    metrics = (WALL_TIME,)
    engines: tuple[Engine, ...] = ("torch", "mxnet")
    can_sustain = can_be_host_bound = False
    about = "A command's figures are those that it gave, and its wall time includes its start."

    def spec_of(self, params: CommandParams) -> WorkloadSpec:
        own = (
            Metric(name=name, unit=reading["unit"], higher_is_better=reading["higher_is_better"])
            for name, reading in params.metrics.items()
        )
        return self.spec.model_copy(update={"metrics": (*own, WALL_TIME)})

    def resolve(self, params: CommandParams, case: Case) -> CommandParams:
        used = placeholders(params.command)
        args = {name: value for name, value in params.args.items() if name in used}
        data = params.data if "data" in used and "data" not in args else None
        return params.model_copy(update={"args": args, "data": data})

    def label(self, params: CommandParams, case: Case) -> Label:
        text = " ".join(params.command.split())
        short = text if len(text) <= MAX_LABEL_LENGTH else f"{text[:MAX_LABEL_LENGTH]}…"
        return Label(subject=short, shown=tuple(f"args.{name}" for name in params.args))

    def values(self, params: CommandParams, case: Case, measured: Measured) -> dict[str, float]:
        return {**measured.readings, WALL_TIME.name: measured.seconds_per_step}

    def check(self, axes: Axes) -> Iterator[tuple[str, str]]:
        if "command" not in axes:
            return
        given = {name for args in axes.get("args", ()) for name in args}
        has_data = any(data != "synthetic" for data in axes.get("data", ()))
        known = {*given, *_ALWAYS_KNOWN, *(["data"] if has_data else [])}
        if unknown := set().union(*map(placeholders, axes["command"])) - known:
            name = min(unknown)
            yield "command", f"has {{{name}}}, which args lacks. Add it, or write {{{{{name}}}}}."

    def unused_args(self, axes: Axes, names: set[str]) -> set[str]:
        return names - set().union(*map(placeholders, axes.get("command", ())))
