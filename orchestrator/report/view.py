"""A report made ready to show: tables of text, which each format draws in its own way."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from orchestrator.analysis.batches import size_families
from orchestrator.analysis.history import series_key
from orchestrator.analysis.merging import by_kind
from orchestrator.analysis.peers import peer_groups
from orchestrator.records.comparison import Comparisons
from orchestrator.records.result import Report, Result
from orchestrator.report import words
from orchestrator.report.names import Labels, Names
from orchestrator.report.safe import printable

Item = TypeVar("Item")


class Rows(Generic[Item]):
    """A row for each item, which is made only if it is shown."""

    def __init__(self, items: list[Item], make: Callable[[Item], list[str]]) -> None:
        self._items, self._make = items, make

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, part: slice) -> list[list[str]]:
        return list(map(self._make, self._items[part]))


class Table:
    """Columns that have nothing in them are dropped."""

    def __init__(
        self,
        title: str,
        headings: list[str],
        rows: list[list[str]] | Rows[Any],
        notes: Iterable[str] = (),
    ) -> None:
        """A heading that ends in "#" is for a column of figures; the mark is not shown."""
        self.title, self.notes = printable(title), list(map(printable, notes))
        self._headings, self._rows = headings, rows
        # It may be lowered before the rows are first read.
        self.length = len(rows)

    @cached_property
    def _shown(self) -> tuple[list[int], list[list[str]]]:
        rows, columns = self._rows[: self.length], range(len(self._headings))
        kept = [i for i in columns if any(row[i] != words.MISSING for row in rows)]
        return kept, [[printable(row[i]) for i in kept] for row in rows]

    @property
    def rows(self) -> list[list[str]]:
        return self._shown[1]

    @cached_property
    def headings(self) -> list[str]:
        return [printable(self._headings[i].removesuffix("#")) for i in self._shown[0]]

    @cached_property
    def numeric(self) -> list[bool]:
        return [self._headings[i].endswith("#") for i in self._shown[0]]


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
        self.tables = [table for table in self.tables if table.length]

    def __bool__(self) -> bool:
        return bool(self.lines or self.tables)


def _shows_latest_only(report: Report) -> bool:
    """Whether it has a history, which then tells how its runs differ."""
    return bool(report.history) and any(result.run for result in report.results)


def _latest(report: Report) -> Report:
    """With each case's last result."""
    started = dict(zip(report.runs, (origin.started for origin in report.origins), strict=True))
    in_order = sorted(report.results, key=lambda r: started.get(r.run or "", report.started))
    keys = list(map(series_key, in_order))
    last_run = {key: result.run for key, result in zip(keys, in_order, strict=True)}
    kept = {series.result for series in report.history}
    kept |= {r.id for key, r in zip(keys, in_order, strict=True) if r.run in (None, last_run[key])}
    results = [result for result in report.results if result.id in kept]
    update = {
        "results": results,
        "suspects": [straggler for straggler in report.suspects if straggler.result in kept],
    }
    return report.model_copy(update=update)


class View:
    def __init__(
        self,
        report: Report,
        comparisons: Comparisons | None = None,
        folder: Path | None = None,
        compare: Callable[[Report], Comparisons] | None = None,
    ) -> None:
        """`compare` makes the comparisons if none are given, once they are needed."""
        self.shows_latest_only = comparisons is None and _shows_latest_only(report)
        if self.shows_latest_only:
            report, compare = _latest(report), None
        self.report, self.folder = report, folder or Path()
        self.given_comparisons, self._compare = comparisons, compare
        self.names = Names(report.results)
        self.labels = Labels(self.names)

    @cached_property
    def comparisons(self) -> Comparisons | None:
        return self.given_comparisons or (self._compare(self.report) if self._compare else None)

    @cached_property
    def results(self) -> dict[str, Result]:
        return {result.id: result for result in self.report.results}

    @cached_property
    def measured(self) -> list[Result]:
        return [result for result in self.report.results if result.speed]

    @cached_property
    def by_kind(self) -> list[Result]:
        """One result for each kind, where the run has one for each node or device."""
        return [result for result in by_kind(self.report.results) if result.speed]

    @cached_property
    def size_families(self) -> list[list[Result]]:
        return size_families(self.by_kind)

    @cached_property
    def peer_groups(self) -> list[list[Result]]:
        return [] if self.report.runs else peer_groups(self.measured, self.report.kinds)

    @cached_property
    def has_several_places(self) -> bool:
        first = words.where(self.measured[0]) if self.measured else None
        return any(words.where(result) != first for result in self.measured)

    def place(self, result: Result) -> str:
        """For a column that is left out where it would say the same in every row."""
        return words.where(result) if self.has_several_places else words.MISSING

    def name(self, result: Result) -> str:
        place = f" on {words.where(result)}" if self.has_several_places else ""
        return self.labels[result.id] + place
