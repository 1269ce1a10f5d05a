"""A report for the terminal."""

import io
import sys
from pathlib import Path

from rich import box
from rich import table as rich_table
from rich.console import Console

from orchestrator.records.result import Report
from orchestrator.report.safe import printable
from orchestrator.report.tables import Table, Tables

MOST_OPERATORS = 12
_UNLIMITED = 10_000


def console(file: io.StringIO | None = None) -> Console:
    """Shows text as it is. Off a terminal, lines are never wrapped."""
    width = None if file is None and sys.stdout.isatty() else _UNLIMITED
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


def show(report: Report, folder: Path) -> None:
    screen = console()
    _draw_report(screen, Tables(report, folder))
    screen.print(printable(f"Report: {folder / 'report.html'}"), soft_wrap=True)


def as_text(report: Report) -> str:
    text = io.StringIO()
    _draw_report(console(text), Tables(report))
    return text.getvalue()


def _draw_report(screen: Console, tables: Tables) -> None:
    for table in (
        *tables.throughput(),
        *tables.rankings(),
        *tables.epochs(),
        *tables.operators(MOST_OPERATORS),
    ):
        draw(screen, table)
    screen.print()
    for line in tables.troubles():
        screen.print(line, soft_wrap=True)


def draw(screen: Console, table: Table) -> None:
    grid = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, numeric in zip(table.headings, table.numeric, strict=True):
        grid.add_column(
            heading, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*row)
    screen.print(f"\n{table.title}", style="bold", soft_wrap=True)
    screen.print(grid)
    for note in table.notes:
        screen.print(note, soft_wrap=True)
