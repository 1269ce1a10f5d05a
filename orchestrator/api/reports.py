"""Reports and comparisons from run folders. Reading one runs no code from it."""

import os
from pathlib import Path

from orchestrator.analysis import compare as comparing
from orchestrator.analysis.merging import merge
from orchestrator.analysis.results import summarise
from orchestrator.choices import Format
from orchestrator.errors import InputError
from orchestrator.records.comparison import Comparisons
from orchestrator.records.folder import RunFolder
from orchestrator.records.result import Report
from orchestrator.records.run import Run
from orchestrator.report.verdicts import sentence
from orchestrator.report.view import View
from orchestrator.spec.prices import load_prices

File = str | os.PathLike[str]


def load_report(*runs: File, keep_apart: bool = False) -> Report:
    """Summarises run folders. Trials taken under equal conditions are pooled, unless kept apart."""
    names = [Path(run).resolve().name for run in runs]
    labels = names if len(set(names)) == len(names) else [os.fspath(run) for run in runs]
    reports, seen = {}, set()
    for label, run in zip(labels, runs, strict=True):
        folder = RunFolder(run)
        record = folder.read_run()
        # A copy's trials are not new evidence.
        if keep_apart or (record.started, record.seed) not in seen:
            seen.add((record.started, record.seed))
            reports[f"{label}, again" if label in reports else label] = summarise(
                record, folder.read_trials(record).of
            )
    return merge(reports, keep_apart)


def compare(
    report: Report,
    *,
    baseline: str | None = None,
    margin: float = 0.02,
    best_batch: bool = False,
    max_latency_ms: float | None = None,
    fail_if_slower: float | None = None,
    prices: File | None = None,
) -> Comparisons:
    """Compares a report's kinds of hardware, or the runs that it keeps apart."""
    priced = None if prices is None else load_prices(prices)
    question = comparing.Question(
        margin, baseline, best_batch, max_latency_ms, fail_if_slower, priced
    )
    found = comparing.compare(report, question)
    told = [one.model_copy(update={"sentence": sentence(one, found)}) for one in found.comparisons]
    return found.model_copy(update={"comparisons": told})


def render(report: Report, format: Format, comparisons: Comparisons | None = None) -> str:
    """HTML and Markdown open with the comparisons given, or else with the plain ones."""
    if format == "json":
        return report.model_dump_json(indent=1) + "\n"
    if format == "csv":
        from orchestrator.report.spreadsheet import spreadsheet

        return spreadsheet(report)
    if format == "text":
        from orchestrator.report.terminal import report_text

        return report_text(View(report))
    view = View(report, comparisons or compare(report))
    if format == "markdown":
        from orchestrator.report.markdown import markdown

        return markdown(view)
    if format != "html":
        raise InputError(f"There is no format {format}. Use html, json, csv, markdown or text.")
    from orchestrator.report.html import page

    return page(view)


def write_reports(folder: RunFolder, run: Run) -> Report:
    report = summarise(run, folder.read_trials(run).of)
    folder.write("report.json", render(report, "json"))
    folder.write("report.html", render(report, "html"))
    return report
