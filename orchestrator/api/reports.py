"""Reports and comparisons from run folders. Reading one runs no code from it."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from orchestrator.analysis import compare as comparing
from orchestrator.analysis.merging import merge
from orchestrator.analysis.question import Question
from orchestrator.analysis.results import summarise
from orchestrator.choices import Format
from orchestrator.core.bulk import without_collection
from orchestrator.errors import InputError
from orchestrator.records.comparison import Comparisons
from orchestrator.records.folder import RunFolder
from orchestrator.records.large_json import json_pieces
from orchestrator.records.result import Report
from orchestrator.records.run import FINISHED, Run
from orchestrator.records.stored_run import RunParser
from orchestrator.records.stored_trials import StoredTrials
from orchestrator.report.recommendation import recommendation
from orchestrator.report.verdicts import sentence
from orchestrator.report.view import View
from orchestrator.spec.demand import Weight, load_demand, weight
from orchestrator.spec.prices import load_prices
from orchestrator.spec.secrets import Secrets, without_home

File = str | os.PathLike[str]


class _Stored(NamedTuple):
    folder: RunFolder
    run: Run
    trials: StoredTrials


@without_collection()
def load_report(*runs: File, keep_apart: bool = False) -> Report:
    """Summarises run folders. Trials taken under equal conditions are pooled, unless kept apart."""
    names = [Path(run).resolve().name for run in runs]
    labels = (
        names if len(set(names)) == len(names) else [without_home(os.fspath(run)) for run in runs]
    )
    folders: dict[str, RunFolder] = {}
    for label, path in zip(labels, runs, strict=True):
        while label in folders:
            label += ", again"
        folders[label] = RunFolder(path)
    # Runs that are kept apart are read in turn, so that only one's plan is in memory.
    stored = _stored(folders)
    if not keep_apart:
        stored = iter(_fullest_copies(_not_retested(dict(stored))).items())
    reports = {
        label: summarise(copy.run, copy.trials.of, _name(copy.folder)) for label, copy in stored
    }
    return merge(reports, keep_apart)


def _stored(folders: dict[str, RunFolder]) -> Iterator[tuple[str, _Stored]]:
    parser = RunParser()
    for label, folder in folders.items():
        run = with_secrets_concealed(folder.read_run(parser), Secrets())
        yield label, _Stored(folder, run, folder.read_trials(run))


def _not_retested(stored: dict[str, _Stored]) -> dict[str, _Stored]:
    """A retest holds all that still stands of the runs before it."""
    retested = {identity for copy in stored.values() for identity in copy.run.retest_of}
    return {label: copy for label, copy in stored.items() if copy.run.identity not in retested}


def _name(folder: RunFolder) -> str:
    """As it was given, unless that would put this machine's paths in a report."""
    return folder.path.name if folder.path.is_absolute() else str(folder.path)


def with_secrets_concealed(run: Run, secrets: Secrets) -> Run:
    """The first release stored credentials. Its cases must still equal today's."""
    if run.id is None:
        for planned in run.cases:
            case = planned.case
            if case.env or case.params.get("args"):
                keys = secrets.conceal(case.model_dump(include={"env", "args"}))
                planned.case = case.model_copy(update=keys)
    return run


def _fullest_copies(stored: dict[str, _Stored]) -> dict[str, _Stored]:
    """A copy's trials are not new evidence, so each run counts once, as far as it has got."""
    copies = defaultdict(list)
    for label, copy in stored.items():
        copies[copy.run.identity].append(label)
    kept = {}
    for labels in copies.values():
        fullest = max(
            labels,
            key=lambda name: (stored[name].trials.count, stored[name].run.ending in FINISHED),
        )
        kept[fullest] = stored[fullest]
        for label in labels:
            if label != fullest and not kept[fullest].trials.includes(stored[label].trials):
                raise InputError(
                    f"{stored[label].folder.path} and {kept[fullest].folder.path} are copies of "
                    "one run that have gone separate ways. Give only one of them."
                )
    return kept


@without_collection()
def compare(
    report: Report,
    *,
    baseline: str | None = None,
    margin: float = 0.02,
    best_batch: bool = False,
    max_latency_ms: float | None = None,
    fail_if_slower: float | None = None,
    prices: File | None = None,
    demand: File | None = None,
    weights: Mapping[str, float | str] | None = None,
    best_way: bool | None = None,
) -> Comparisons:
    """Compares a report's kinds of hardware, or the runs that it keeps apart."""
    if demand is not None and prices is None:
        raise InputError("--demand needs --prices. `orchestrate init prices` writes an example.")
    if fail_if_slower is not None and not 0 <= fail_if_slower < 1:
        raise InputError(f"fail_if_slower is {fail_if_slower}. Give a share, such as 0.05 for 5%.")
    question = Question(
        margin=margin,
        baseline=baseline,
        best_batch=best_batch,
        best_way=best_way,
        max_latency_ms=max_latency_ms,
        fail_if_slower=fail_if_slower,
        prices=None if prices is None else load_prices(prices),
        demand=None if demand is None else load_demand(demand),
        weights=_read_weights(weights or {}),
    )
    comparisons = comparing.compare(report, question)
    update: dict[str, object] = {
        "comparisons": [
            comparison.model_copy(update={"sentence": sentence(comparison, comparisons)})
            for comparison in comparisons.comparisons
        ]
    }
    if purchase := comparisons.purchase:
        told = recommendation(purchase, comparisons)
        update["purchase"] = purchase.model_copy(update={"sentence": told})
    return comparisons.model_copy(update=update)


def _read_weights(weights: Mapping[str, float | str]) -> dict[str, Weight]:
    read = {}
    for entry, value in weights.items():
        try:
            read[entry] = weight(value)
        except ValueError as error:
            raise InputError(f"--weight {entry}: {value!r} {error}") from None
    return read


@without_collection()
def render(report: Report, format: Format, comparisons: Comparisons | None = None) -> str:
    """HTML and Markdown open with the comparisons given, or else with the plain ones."""
    if format == "json":
        return b"".join(json_pieces(report, "results", indent=1)).decode()
    if format == "csv":
        from orchestrator.report.spreadsheet import spreadsheet

        return spreadsheet(report)
    if format == "text":
        from orchestrator.report.terminal import report_text

        return report_text(View(report))
    view = View(report, comparisons, compare=compare)
    if format == "markdown":
        from orchestrator.report.markdown import markdown

        return markdown(view)
    if format != "html":
        raise InputError(f"There is no format {format}. Use html, json, csv, markdown or text.")
    from orchestrator.report.html import page

    return page(view)


@without_collection()
def write_reports(folder: RunFolder, run: Run) -> Report:
    report = summarise(run, folder.read_trials(run).of, _name(folder))
    if report.ending != run.ending:
        folder.write_run(run.model_copy(update={"ending": report.ending}))
    folder.write("report.json", json_pieces(report, "results", indent=1))
    folder.write("report.html", render(report, "html"))
    return report
