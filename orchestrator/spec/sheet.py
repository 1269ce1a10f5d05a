"""Reads a spreadsheet's CSV."""

import csv
import io
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.spec.document import read_text


class Row(NamedTuple):
    origin: str
    # Each filled cell, after its heading.
    cells: list[tuple[str, str]]


def read_rows(path: Path, is_header: Callable[[list[str]], bool]) -> list[Row] | None:
    """The rows below the first that is a header, or None if none is. Empty ones are left out."""
    text = read_text(path)
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
        )
        try:
            lines = [
                (f"{path}:{reader.line_num}", [cell.strip() for cell in row]) for row in reader
            ]
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}. Save it as CSV again.") from None
        for index, (_, cells) in enumerate(lines):
            if is_header(cells):
                below = [line for line in lines[index + 1 :] if any(line[1]) and line[1] != cells]
                return [_row(cells, *line) for line in below if not line[1][0].startswith("#")]
    return None


def _row(headings: list[str], origin: str, cells: list[str]) -> Row:
    if any(cell for at, cell in enumerate(cells) if at >= len(headings) or not headings[at]):
        raise InputError(f"{origin}: a cell has no heading. Put quotes round a value with a comma.")
    return Row(origin, [pair for pair in zip(headings, cells, strict=False) if pair[1]])
