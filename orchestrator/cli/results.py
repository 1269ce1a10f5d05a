"""The commands that take run folders."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

import orchestrator
from orchestrator.choices import Format
from orchestrator.errors import InputError

Runs = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Run folders.", show_default=False)
]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: stdout.")]
PriceFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="YAML or CSV; see `init prices`.")
]

_BY_SUFFIX: dict[str, Format] = {
    ".html": "html",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".txt": "text",
}
_RUN_FILES = ("run.json", "trials.jsonl", "job.yaml")


def report(
    runs: Runs,
    format: Annotated[
        Format | None,
        typer.Option(help="Default: by --output's suffix; text on a terminal; else html."),
    ] = None,
    output: Output = None,
    prices: PriceFile = None,
) -> None:
    """Make one report from stored runs."""
    format = (
        format or _format_of(output) or ("text" if sys.stdout.isatty() and not output else "html")
    )
    if prices and format not in ("html", "markdown"):
        raise InputError("--prices shows in html and markdown. For other formats use compare.")
    found = orchestrator.load_report(*runs)
    priced = orchestrator.compare(found, prices=prices) if prices else None
    _deliver(orchestrator.render(found, format, priced), output)


def compare(
    runs: Runs,
    prices: PriceFile = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="HARDWARE", help="Default: the first run, or its first kind."),
    ] = None,
    margin: Annotated[str, typer.Option(metavar="SHARE", help="What counts as the same.")] = "2%",
    best_batch: Annotated[
        bool, typer.Option("--best-batch", help="Each side at its best.")
    ] = False,
    max_latency: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The best batch whose p99 is within, say, 50ms."),
    ] = None,
    fail_if_slower: Annotated[
        str | None, typer.Option(metavar="SHARE", help="Exit 1 if surely slower by, say, 5%.")
    ] = None,
    format: Annotated[Literal["text", "json", "html", "markdown"] | None, typer.Option()] = None,
    output: Output = None,
) -> None:
    """Compare hardware with hardware, or run with run."""
    from orchestrator.report.terminal import comparison_text
    from orchestrator.report.view import View
    from orchestrator.spec.values import duration, share

    if max_latency and not max_latency.strip().endswith("s"):
        raise InputError(f"--max-latency {max_latency} has no unit. Write it like 50ms.")
    latency = _parsed("--max-latency", max_latency, duration)
    same = _parsed("--margin", margin, share) or 0
    limit = _parsed("--fail-if-slower", fail_if_slower, share)
    loaded = orchestrator.load_report(*runs, keep_apart=True)
    found = orchestrator.compare(
        loaded,
        baseline=baseline,
        margin=same,
        best_batch=best_batch,
        max_latency_ms=latency and 1000 * latency,
        fail_if_slower=limit,
        prices=prices,
    )
    if not found.comparisons:
        raise InputError(
            "There is nothing to compare. Give two runs, or one with two kinds of GPU."
        )
    chosen = format or _format_of(output)
    if chosen == "json":
        _deliver(found.model_dump_json(indent=1) + "\n", output)
    elif chosen in ("html", "markdown"):
        _deliver(orchestrator.render(loaded, chosen, found), output)
    else:
        _deliver(comparison_text(View(loaded, found)), output)
    if found.gate and found.gate.alarms:
        print("The gate failed.", file=sys.stderr)
        raise typer.Exit(1)


def _parsed(flag: str, text: str | None, parse: Callable[[str], float]) -> float | None:
    try:
        return None if text is None else parse(text)
    except ValueError as error:
        raise InputError(f"{flag}: {text!r} {error}") from None


def _format_of(output: Path | None) -> Format | None:
    return _BY_SUFFIX.get(output.suffix.lower()) if output else None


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
