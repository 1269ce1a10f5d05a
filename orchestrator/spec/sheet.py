"""Reads a spreadsheet's CSV into the same tree as YAML."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

from charset_normalizer import from_bytes

from orchestrator.errors import InputError
from orchestrator.spec.document import Located, read_bytes


def read_rows(path: Path, column: Callable[[str], str], wanted: str) -> list[Located]:
    """The rows below the header, which is the first row with the `wanted` column among others.

    `column` turns a heading into its key. Empty cells and rows are left out.
    """
    text = str(
        from_bytes(read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best() or ""
    )
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text.lstrip("\ufeff"), newline=""),
            delimiter=delimiter,
            skipinitialspace=True,
        )
        try:
            lines = [
                (f"{path}:{reader.line_num}", [cell.strip() for cell in row]) for row in reader
            ]
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: {error}. Save it as CSV again.") from None
        for index, (origin, cells) in enumerate(lines):
            keys = list(map(column, cells))
            if wanted in keys and len(set(filter(None, keys))) > 1:
                if repeated := [key for key in keys if key and keys.count(key) > 1]:
                    raise InputError(f"{origin}: {repeated[0]}: repeated column. Keep one.")
                below = [line for line in lines[index + 1 :] if any(line[1]) and line[1] != cells]
                return [_row(keys, *line) for line in below if not line[1][0].startswith("#")]
    raise InputError(
        f"{path}: no header row with a {wanted} column. Add one, as in {wanted},price."
    )


def _row(keys: list[str], origin: str, cells: list[str]) -> Located:
    if any(cell for index, cell in enumerate(cells) if index >= len(keys) or not keys[index]):
        raise InputError(f"{origin}: a cell has no heading. Put quotes round a value with a comma.")
    filled = {
        key: Located(cell, origin, cell) for key, cell in zip(keys, cells, strict=False) if cell
    }
    return Located(filled, origin)
