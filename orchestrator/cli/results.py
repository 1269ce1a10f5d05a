"""The commands that take run folders."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import orchestrator
from orchestrator.errors import InputError

Format = Literal["html", "json", "text"]
_BY_SUFFIX: dict[str, Format] = {".json": "json", ".txt": "text"}
_RUN_FILES = ("run.json", "trials.jsonl", "job.yaml")


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.", show_default=False)],
    format: Annotated[
        Format | None,
        typer.Option(help="Default: by --output's suffix; text on a terminal; else html."),
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: stdout.")] = None,
) -> None:
    """Make a report from a stored run."""
    if output:
        format = format or _BY_SUFFIX.get(output.suffix.lower())
    elif sys.stdout.isatty():
        format = format or "text"
    _deliver(orchestrator.render(orchestrator.load_report(run), format or "html"), output)


def _deliver(text: str, output: Path | None) -> None:
    if output is None:
        print(text, end="")
        return
    if output.name in _RUN_FILES and (output.parent / "run.json").exists():
        raise InputError(f"{output} is part of a run. Choose another --output.")
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{output}: {error.strerror}. Choose another --output.") from None
