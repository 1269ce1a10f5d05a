"""Parses `run.json` one case at a time, since all of them as dicts would not fit in memory."""

from dataclasses import MISSING, Field, fields
from itertools import repeat
from operator import getitem
from typing import Any

import msgspec

from orchestrator.records.base import FORMAT, adapter
from orchestrator.records.migration import DAMAGE
from orchestrator.records.run import PlannedCase, Run, stored_workloads

# These find where each value stands, and leave it as text.
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items_of = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ABSENT = b""
_STORED = {field.name: field for field in fields(PlannedCase) if field.name != "workload"}


class _Values(dict[bytes, Any]):
    """Those of one field, by their text. Each is checked once, and then shared."""

    def __init__(self, field: Field[Any]) -> None:
        self._check = adapter(field.type).validate_json
        if field.default is not MISSING:
            self[_ABSENT] = field.default
        elif field.default_factory is not MISSING:
            self[_ABSENT] = field.default_factory()

    def __missing__(self, text: bytes) -> Any:
        value = self[text] = self._check(text)
        return value


class RunParser:
    """Runs that one parser reads hold their equal cases once."""

    def __init__(self) -> None:
        self._values = list(map(_Values, _STORED.values()))

    def parse(self, text: bytes) -> Run | None:
        """None unless it is plainly valid, and of today's format."""
        try:
            stored = _fields_of(text)
            cases = stored.pop("cases")
            head = {name: msgspec.json.decode(value) for name, value in stored.items()}
            if head["format"] != FORMAT:
                return None
            workloads, planned = stored_workloads(head["workloads"]), []
            for case in map(_fields_of, _items_of(cases)):
                texts = map(bytes, map(case.get, _STORED, repeat(_ABSENT)))
                own = dict(zip(_STORED, map(getitem, self._values, texts), strict=True))
                own["workload"] = workloads[own["workload_name"] or own["case"].mode]
                planned.append(PlannedCase(**own))
            return Run.model_validate(head | {"cases": planned})
        except (*DAMAGE, msgspec.DecodeError, RecursionError):
            return None
