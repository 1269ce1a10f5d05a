"""Reports and comparisons for the terminal."""

import io
import shutil
import sys

from rich import box
from rich import table as rich_table
from rich.cells import cell_len
from rich.console import Console

from orchestrator.report import health_tables, run_tables, speed_tables, study_tables, verdicts
from orchestrator.report.abridging import abridge
from orchestrator.report.acceptance import acceptance
from orchestrator.report.brief import brief
from orchestrator.report.history import history
from orchestrator.report.levels import levels
from orchestrator.report.view import Section, Table, View

MAX_OPERATORS, MAX_ROWS = 12, 5000
_UNLIMITED, _GAP = 10_000, "   "


def report_text(view: View) -> str:
    return _text(
        *acceptance(view),
        history(view),
        *speed_tables.by_metric(view),
        levels(view, is_narrow=True),
        speed_tables.peers(view),
        speed_tables.scaling(view),
        study_tables.rankings(view),
        study_tables.epochs(view),
        study_tables.operators(view, MAX_OPERATORS),
        health_tables.sustained(view),
        health_tables.fleet(view),
        Section("Heat", list(run_tables.still_heating(view))),
        run_tables.not_measured(view),
        Section("Not finished", list(run_tables.unfinished(view))),
    )


def comparison_text(view: View) -> str:
    return _text(*brief(view, is_paged=False), *verdicts.sections(view), verdicts.gate(view))


def _text(*sections: Section) -> str:
    """Users' text is never read as markup. Off a terminal, lines are never wrapped."""
    text = io.StringIO()
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else _UNLIMITED
    screen = Console(
        file=text, width=width, markup=False, emoji=False, highlight=False, color_system=None
    )
    for section in abridge(list(filter(None, sections)), MAX_ROWS):
        opening = section.lead or f"\n{section.title}"
        screen.print(opening, *section.lines, sep="\n", soft_wrap=True)
        for table in section.tables:
            if section.lead or section.lines or table is not section.tables[0]:
                screen.print()
            _draw(screen, table)
    return "".join(f"{line.rstrip()}\n" for line in text.getvalue().splitlines())


def _draw(screen: Console, table: Table) -> None:
    if table.title:
        screen.print(table.title, soft_wrap=True)
    widths = [
        max(map(cell_len, column)) for column in zip(table.headings, *table.rows, strict=True)
    ]
    whole = sum(widths) + len(_GAP) * (len(widths) - 1)
    if whole <= screen.width:  # rich takes a millisecond over each row
        heading, *rows = (
            _line(row, widths, table.numeric) for row in (table.headings, *table.rows)
        )
        print(heading, "─" * whole, *rows, sep="\n", file=screen.file)
    else:
        screen.print(_wrapped(table))
    for note in table.notes:
        screen.print(note, soft_wrap=True)


def _line(cells: list[str], widths: list[int], numeric: list[bool]) -> str:
    padded = []
    for cell, width, is_numeric in zip(cells, widths, numeric, strict=True):
        padding = " " * (width - cell_len(cell))
        padded.append(padding + cell if is_numeric else cell + padding)
    return _GAP.join(padded)


def _wrapped(table: Table) -> rich_table.Table:
    grid = rich_table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, numeric in zip(table.headings, table.numeric, strict=True):
        grid.add_column(
            heading, justify="right" if numeric else "left", no_wrap=numeric, overflow="fold"
        )
    for row in table.rows:
        grid.add_row(*row)
    return grid
