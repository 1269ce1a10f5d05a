"""The commands that take run folders."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

import orchestrator
from orchestrator.choices import Format
from orchestrator.cli.options import parsed
from orchestrator.cli.output import Output
from orchestrator.errors import InputError

Runs = Annotated[
    list[Path], typer.Argument(metavar="RUN...", help="Run folders.", show_default=False)
]
OutputFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Default: stdout.")]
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


def report(
    runs: Runs,
    format: Annotated[
        Format | None,
        typer.Option(help="Default: by --output's suffix; text on a terminal; else html."),
    ] = None,
    output: OutputFile = None,
    prices: PriceFile = None,
) -> None:
    """Make one report from stored runs. Exit 1 if a run did not pass."""
    format = (
        format or _format_of(output) or ("text" if sys.stdout.isatty() and not output else "html")
    )
    if prices and format not in ("html", "markdown"):
        raise InputError("--prices shows in html and markdown. For other formats use compare.")
    destination = Output(output, runs, prices)
    report = orchestrator.load_report(*runs)
    priced = orchestrator.compare(report, prices=prices) if prices else None
    destination.write(orchestrator.render(report, format, priced))
    if report.is_unverified:
        print("The hardware is not verified: the report says why.", file=sys.stderr)
        raise typer.Exit(3)
    if not report.succeeded:
        print("The run did not pass: the report says why.", file=sys.stderr)
        raise typer.Exit(1)


def compare(
    runs: Runs,
    prices: PriceFile = None,
    demand: Annotated[
        Path | None, typer.Option(metavar="FILE", help="How much work; see `init demand`.")
    ] = None,
    weight: Annotated[
        list[str] | None,
        typer.Option(metavar="ENTRY=WEIGHT", help="Instead of the job's: chat=3, or chat=70%."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="HARDWARE", help="Default: the first run, or its first kind."),
    ] = None,
    margin: Annotated[str, typer.Option(metavar="SHARE", help="What counts as the same.")] = "2%",
    best_batch: Annotated[
        bool, typer.Option("--best-batch", help="Each side at its best batch size.")
    ] = False,
    best_way: Annotated[
        bool | None,
        typer.Option(
            "--best-way/--case-by-case",
            help="Each side at its best batch, precision and device count. Default: with --prices.",
            show_default=False,
        ),
    ] = None,
    max_latency: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="The best batch whose p99 is within, say, 50ms."),
    ] = None,
    fail_if_slower: Annotated[
        str | None,
        typer.Option(metavar="SHARE", help="Exit 1 if slower by, say, 5%, and 3 if unsure."),
    ] = None,
    format: Annotated[Literal["text", "json", "html", "markdown"] | None, typer.Option()] = None,
    output: OutputFile = None,
) -> None:
    """Compare hardware with hardware, or run with run."""
    from orchestrator.core.values import duration, share
    from orchestrator.report.terminal import comparison_text
    from orchestrator.report.view import View

    if (chosen := format or _format_of(output)) == "csv":
        raise InputError("A comparison has no CSV. Name a .json, .html, .md or .txt file.")
    if max_latency and not max_latency.strip()[-1:].isalpha():
        raise InputError(f"--max-latency {max_latency} has no unit. Write it like 50ms.")
    latency = parsed("--max-latency", max_latency, duration)
    same = parsed("--margin", margin, share) or 0
    limit = parsed("--fail-if-slower", fail_if_slower, share)
    weights = dict(map(_entry_and_weight, weight or ()))
    destination = Output(output, runs, prices, demand)
    loaded = orchestrator.load_report(*runs, keep_apart=True)
    comparisons = orchestrator.compare(
        loaded,
        baseline=baseline,
        margin=same,
        best_batch=best_batch,
        max_latency_ms=latency and 1000 * latency,
        fail_if_slower=limit,
        prices=prices,
        demand=demand,
        weights=weights,
        best_way=best_way,
    )
    if not (comparisons.comparisons or comparisons.offers):
        raise InputError(
            "There is nothing to compare. Give two runs, or one with two kinds of GPU."
        )
    if chosen == "json":
        destination.write(comparisons.model_dump_json(indent=1) + "\n")
    elif chosen in ("html", "markdown"):
        destination.write(orchestrator.render(loaded, chosen, comparisons))
    else:
        destination.write(comparison_text(View(loaded, comparisons)))
    if comparisons.gate and comparisons.gate.outcome == "failed":
        print("The gate failed.", file=sys.stderr)
        raise typer.Exit(1)
    if comparisons.gate and comparisons.gate.outcome == "undecided":
        print("The gate could not decide.", file=sys.stderr)
        raise typer.Exit(3)
    is_priced = any(offer.yearly_cost for offer in comparisons.offers)
    if not (is_priced or any(comparison.cases for comparison in comparisons.comparisons)):
        print("Nothing was compared: the sides finished no case in common.", file=sys.stderr)
        raise typer.Exit(1)


def _entry_and_weight(text: str) -> tuple[str, str]:
    entry, _, weight = text.rpartition("=")
    if not entry.strip():
        raise InputError(f"--weight {text}: write ENTRY=WEIGHT, as in chat=3 or chat=70%.")
    return entry.strip(), weight


def _format_of(output: Path | None) -> Format | None:
    return _BY_SUFFIX.get(output.suffix.lower()) if output else None
