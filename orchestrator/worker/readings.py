"""Finds a command's figures. Each reader gives a value or None, and what to say if it is None."""

from __future__ import annotations

import json
import math
import re
from pathlib import Path
from typing import Any

_GROUPED = r"[1-9]\d{0,2}(?:,\d{3})+(?!\d)(?:\.\d+)?"
_NUMBER = re.compile(rf"(?:(?<![\w-])-)?(?:{_GROUPED}|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_NOT_FINITE = re.compile(r"\b(nan|inf|infinity)\b", re.IGNORECASE)
# A pattern for digits would pass over those words, and an earlier line would count instead.
_STAND_IN = "9" * 30 + ".0"


def from_output(text: str, pattern: str) -> tuple[str | None, str]:
    """The last match, as the whole of the number that its group is a part of."""
    if not _NOT_FINITE.search(pattern):
        text = _NOT_FINITE.sub(_STAND_IN, text)
    matches = [match for match in re.finditer(pattern, text, re.MULTILINE) if match[1]]
    if not matches:
        return None, f"no output matches {pattern}"
    start, end = matches[-1].span(1)
    value = matches[-1][1]
    for number in _NUMBER.finditer(text, text.rfind("\n", 0, start) + 1, end + 100):
        if number.start() <= start and end <= number.end():
            value = number[0]
    return "nan" if _STAND_IN in value else value, ""


def from_json(folder: Path, file: str, key: str) -> tuple[Any, str]:
    try:
        value = json.loads((folder / file).read_bytes())
    except OSError:
        return None, f"the command did not write {file}"
    except ValueError as error:
        return None, f"{file} is not JSON ({error})"
    try:
        for step in [key] if isinstance(value, dict) and key in value else key.split("."):
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError, ValueError):
        value = None
    return value, f"{file} has no {key}"


def number_in(given: Any) -> float:
    text = str(given).strip()
    if re.fullmatch(_GROUPED, text):
        text = text.replace(",", "")
    try:
        return float(text)
    except ValueError:
        return math.nan
