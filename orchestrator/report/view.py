"""A report made ready to show: tables of text, which each format draws in its own way."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from orchestrator.analysis.merging import by_kind
from orchestrator.analysis.peers import peer_groups
from orchestrator.records.comparison import Comparisons
from orchestrator.records.result import Report, Result
from orchestrator.report import words
from orchestrator.report.safe import printable

MAX_RUNS_SIDE_BY_SIDE = 10


@dataclass
class Table:
    title: str
    # A heading that ends in "#" is for a column of figures; the mark is not shown.
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Drops columns that have nothing in them."""
        columns = range(len(self.headings))
        kept = [i for i in columns if any(row[i] != words.MISSING for row in self.rows)]
        self.numeric = [self.headings[i].endswith("#") for i in kept]
        self.headings = [printable(self.headings[i].removesuffix("#")) for i in kept]
        self.rows = [[printable(row[i]) for i in kept] for row in self.rows]
        self.title, self.notes = printable(self.title), list(map(printable, self.notes))


@dataclass
class Section:
    title: str
    lines: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    about: str = ""
    # Of those that open a report: how the page sets it off.
    tone: Literal["plain", "failed", "brief"] | None = None
    # A sentence that stands out before all else.
    lead: str = ""

    def __post_init__(self) -> None:
        self.title, self.lines = printable(self.title), list(map(printable, self.lines))
        self.lead = printable(self.lead)
        self.tables = [table for table in self.tables if table.rows]

    def __bool__(self) -> bool:
        return bool(self.lines or self.tables)


def shows_latest_only(report: Report) -> bool:
    """Whether it has a history, and too many runs that differ to show them side by side."""
    apart = {result.run for result in report.results} - {None}
    return bool(report.history) and len(apart) > MAX_RUNS_SIDE_BY_SIDE


def _latest(report: Report) -> Report:
    """With each case's last result."""
    started = dict(zip(report.runs, (origin.started for origin in report.origins), strict=True))
    last = {}
    for result in sorted(report.results, key=lambda r: started.get(r.run or "", report.started)):
        last[result.hardware, result.node, str(result.gpus), result.asked()] = result.id
    kept = {*last.values(), *(series.result for series in report.history)}
    results = [result for result in report.results if result.id in kept]
    update = {
        "results": results,
        "suspects": [straggler for straggler in report.suspects if straggler.result in kept],
    }
    return report.model_copy(update=update)


class View:
    def __init__(
        self, report: Report, comparisons: Comparisons | None = None, folder: Path | None = None
    ) -> None:
        self.shows_latest_only = comparisons is None and shows_latest_only(report)
        if self.shows_latest_only:
            report = _latest(report)
        self.results = {result.id: result for result in report.results}
        self.report, self.comparisons, self.folder = report, comparisons, folder or Path()
        self.measured = [result for result in report.results if result.speed]
        # One result for each kind, where the run has one for each node or device.
        self.by_kind = [result for result in by_kind(report.results) if result.speed]
        tried = [result for result in report.results if result.status != "skipped"]
        self.names = words.names(report.results) | words.names(tried)
        self.labels = {result: name.without() for result, name in self.names.items()}
        self.peer_groups = [] if report.runs else peer_groups(self.measured, report.kinds)
        self.has_several_places = len({words.where(result) for result in self.measured}) > 1

    def place(self, result: Result) -> str:
        """For a column that is left out where it would say the same in every row."""
        return words.where(result) if self.has_several_places else words.MISSING

    def name(self, result: Result) -> str:
        place = f" on {words.where(result)}" if self.has_several_places else ""
        return self.labels[result.id] + place
