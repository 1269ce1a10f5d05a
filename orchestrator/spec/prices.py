"""The price file: YAML, or a spreadsheet's CSV.

A row is checked only once it is known to be about measured hardware. A vendor's list has many
that are not, and they may say anything.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.spec import document
from orchestrator.spec.document import Located
from orchestrator.spec.price import AMOUNT_KEYS
from orchestrator.spec.price_columns import Column, column, doubt_about
from orchestrator.spec.sheet import Row, read_rows

_NOTHING = re.compile(r"[-–—]|n/?a|none|(\d ?-?y\w* )?incl(uded|\.)?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub-? ?)?totals?\b.*|sum", re.IGNORECASE)
_TEXT_KEYS = ("name", "hardware", "vendor", "note")
# Beside `hardware` in YAML, these hold for what is bought or owned, and not for a rent.
_OWNERS_KEYS = ("support", "hosting", "resale")


@dataclass
class PriceRow:
    origin: str
    cells: dict[str, Located] = field(default_factory=dict)
    # The keys that it has only because they stand beside `hardware`, and that a rent ignores.
    inherited: set[str] = field(default_factory=set)
    # The cells of columns that are not ours.
    other_text: list[str] = field(default_factory=list)
    # Why it cannot be used as it stands.
    problems: list[str] = field(default_factory=list)

    def text(self, key: str) -> str:
        return (self.cells[key].text or "") if key in self.cells else ""

    def put(self, key: str, text: str) -> None:
        self.cells[key] = Located(text, self.cells.get(key, self).origin, text)


@dataclass(frozen=True)
class Prices:
    path: Path
    rows: list[PriceRow]
    # Those that give no cost.
    other_columns: list[str]


def load_prices(file: str | os.PathLike[str]) -> Prices:
    path = Path(file)
    is_yaml = path.suffix.lower() in (".yaml", ".yml", ".json")
    prices = Prices(path, _yaml_rows(document.read(path)), []) if is_yaml else _from_csv(path)
    if not prices.rows:
        raise InputError(f"{path} has no prices. `orchestrate init prices` writes an example.")
    for row in prices.rows:
        if "name" not in row.cells and "hardware" in row.cells:
            row.cells["name"] = row.cells.pop("hardware")
    return prices


def _from_csv(path: Path) -> Prices:
    def is_header(cells: list[str]) -> bool:
        keys = {column(cell).key for cell in cells}
        return bool(keys & {"name", "hardware"}) and len(set(filter(None, cells))) > 1

    rows = read_rows(path, is_header)
    if rows is None:
        raise InputError(
            f"{path}: no header row says which column names the hardware. "
            "Call that column name, as in name,price."
        )
    rows = [row for row in rows if not _is_total(row)]
    headings = dict.fromkeys(heading for row in rows for heading, _ in row.cells)
    columns = {heading: column(heading) for heading in headings}
    others = [heading for heading, known in columns.items() if known.key in (None, "memory")]
    return Prices(path, [_csv_row(row, columns) for row in rows], others)


def _is_total(row: Row) -> bool:
    words = [cell for _, cell in row.cells if not re.search(r"\d\d", cell)]
    return len(words) == 1 and bool(_TOTAL.fullmatch(words[0]))


def _csv_row(line: Row, columns: dict[str, Column]) -> PriceRow:
    row = PriceRow(line.origin)
    for heading, cell in line.cells:
        known = columns[heading]
        if known.key is None:
            row.other_text.append(cell)
            if doubt := doubt_about(known, cell):
                row.problems.append(f"{line.origin}: {heading[:60]}: {doubt}")
        elif known.key in _TEXT_KEYS:
            row.put(known.key, f"{row.text(known.key)} {cell}".strip())
        elif not _NOTHING.fullmatch(cell) or known.key == "committed":
            _add(row, known, Located(cell, line.origin, cell))
    return row


def _add(row: PriceRow, known: Column, cell: Located) -> None:
    key = known.key or known.heading
    if key in row.cells:
        remedy = "Give each offer a row of its own." if key in AMOUNT_KEYS else "Keep one."
        row.problems.append(f"{cell.origin}: {known.heading[:60]}: is a second {key}. {remedy}")
    row.cells[key] = cell
    if cell.text and known.key and key not in _TEXT_KEYS:
        row.put(key, known.whole(cell.text))
    if known.terms:
        row.put("committed", known.terms)


def _yaml_rows(root: Located) -> list[PriceRow]:
    """Keys beside `hardware` hold for each of its items."""
    items = root.value.get("hardware") if isinstance(root.value, dict) else None
    if not (
        items
        and isinstance(items.value, list)
        and all(isinstance(item.value, dict) for item in items.value)
    ):
        raise InputError(
            f"{root.origin}: write the prices as hardware: [{{name: A100, price: 9000}}]."
        )
    shared = {key: value for key, value in root.value.items() if key != "hardware"}
    rows = []
    for item in items.value:
        row = PriceRow(item.origin)
        overridden = {column(key).key for key in item.value}
        inherited = {k: v for k, v in shared.items() if column(k).key not in overridden - {None}}
        for key, cell in (inherited | item.value).items():
            # A key of digits with no value is the tail of a number that a comma has split.
            if cell.value is not None or key[:1].isdigit():
                _add(row, column(key), cell)
        row.inherited = set(_OWNERS_KEYS) - overridden
        rows.append(row)
    return rows
