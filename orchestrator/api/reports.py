"""Reports from run folders."""

import os
from typing import Literal

from orchestrator.analysis.results import summarise
from orchestrator.records.folder import RunFolder
from orchestrator.records.result import Report

Format = Literal["html", "json", "text"]


def load_report(run: str | os.PathLike[str]) -> Report:
    """Summarises the trials in a run folder. It runs no code from there."""
    folder = RunFolder(run)
    record = folder.read_run()
    return summarise(record, folder.read_trials(record))


def render(report: Report, format: Format) -> str:
    if format == "json":
        return report.model_dump_json(indent=1) + "\n"
    if format == "html":
        from orchestrator.report.html import page

        return page(report)
    from orchestrator.report.terminal import as_text

    return as_text(report)


def write_reports(folder: RunFolder) -> Report:
    report = load_report(folder.path)
    folder.write("report.json", render(report, "json"))
    folder.write("report.html", render(report, "html"))
    return report
