"""What a case is called: by what is unusual in it, or sets it apart from its like."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from orchestrator.core.values import some
from orchestrator.records.hardware import gpu_label
from orchestrator.records.result import Result
from orchestrator.records.run import PlacedCase, PlannedCase
from orchestrator.report.safe import printable
from orchestrator.report.words import devices, duration, precisions

# Keys that a label has in its own words.
_SPELT_OUT = {"model", "mode", "device", "device_count", "nodes"}


class Name(NamedTuple):
    """A case's label in parts, so that a table or a chart can leave out what it shows anyway."""

    subject: str | None
    mode: str | None
    size: str | None
    devices: str | None
    variant: str

    def without(self, *parts: str) -> str:
        subject, mode, *rest = self._replace(**dict.fromkeys(parts)) if parts else self  # type: ignore[arg-type]
        head = f"{subject} {mode}" if subject and mode else subject or mode
        return printable(", ".join(filter(None, (head, *rest)))) or self.without()


class Names(Mapping[str, Name]):
    """By the row's id. Each is worked out when it is first asked for, since few may be shown."""

    def __init__(self, rows: Sequence[PlannedCase | Result]) -> None:
        self._rows = {row.id: row for row in rows}
        self._alike: dict[object, list[PlannedCase | Result]] = defaultdict(list)
        for row in rows:
            self._alike[row.label.subject, row.case.mode].append(row)
        self._telling: dict[object, list[str]] = {}
        self._variants: dict[object, tuple[str | None, str]] = {}

    def __getitem__(self, row_id: str) -> Name:
        row = self._rows[row_id]
        label, case = row.label, row.case
        if (
            key := (row.sweep_identity(), label.shown, row.status == "skipped")
        ) not in self._variants:
            settings = _settings(row)
            keys = dict.fromkeys([*label.shown, "image", "duration", *self._keys_for(row)])
            variant = ", ".join(_setting(row, k, settings[k]) for k in keys if k in settings)
            count = gpu_label(row.pair) or (devices(case) if case.devices != 1 else None)
            self._variants[key] = count, variant
        return Name(label.subject, case.mode, label.size, *self._variants[key])

    def _keys_for(self, row: PlannedCase | Result) -> list[str]:
        """A case that ran need not be told from those that were skipped."""
        group, is_skipped = (row.label.subject, row.case.mode), row.status == "skipped"
        if (group, is_skipped) not in self._telling:
            rivals = [row for row in self._alike[group] if is_skipped or row.status != "skipped"]
            self._telling[group, is_skipped] = _telling(rivals)
        return self._telling[group, is_skipped]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)


class Labels(Mapping[str, str]):
    """The same, as text."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def __getitem__(self, row_id: str) -> str:
        return self._names[row_id].without()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def labels(rows: Sequence[PlannedCase | Result]) -> Labels:
    return Labels(Names(rows))


def _settings(row: PlacedCase) -> dict[str, Any]:
    keys = row.case.model_dump(mode="json", exclude={*_SPELT_OUT, *row.workload.keys("size")})
    for key in ("env", *row.workload.keys("arguments")):
        if isinstance(mapping := keys.pop(key, None), dict):
            keys |= {f"{key}.{name}": value for name, value in mapping.items()}
    if requirements := keys.pop("requirements"):
        keys["requirements"] = some(requirements, 3)
    settings = {key: value for key, value in keys.items() if value is not None}
    return settings | row.measure.of_the_loop()


def _setting(row: PlacedCase, key: str, value: Any) -> str:
    if key == "duration":
        return f"for {duration(value)}"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if key == "engine":
        return text
    if key == "dtype":
        (text,) = precisions([text])
    if key in row.workload.wording and not isinstance(value, dict):
        return row.workload.wording[key].replace("{}", text)
    return f"{key.rpartition('.')[2]}={text}"


def _telling(rows: Sequence[PlacedCase]) -> list[str]:
    """The keys that differ between rows.

    A key that only some rows have mostly follows from another, and then says nothing.
    """
    sweeps = {row.sweep_identity(): row for row in rows}
    by_sweep = {identity: _settings(row) for identity, row in sweeps.items()}
    values, counts = defaultdict(set), Counter[str]()
    for settings in by_sweep.values():
        counts.update(settings.keys())
        for key, value in settings.items():
            values[key].add(str(value))
    partial = [key for key in values if counts[key] < len(by_sweep)]
    telling = [key for key in values if len(values[key]) > 1 or ("." in key and key in partial)]

    @cache
    def traits(identity: object, shown: tuple[str, ...]) -> tuple[object, frozenset[str]]:
        case, settings = sweeps[identity].case, by_sweep[identity]
        told = str([settings.get(key) for key in (*shown, "duration", *telling)])
        return (case.devices, case.device, told), frozenset(settings.keys() & partial)

    namesakes = defaultdict(set)
    for row in rows if partial else ():
        name, present = traits(row.sweep_identity(), row.label.shown)
        namesakes[row.label.size, name].add(present)
    for sets in namesakes.values():
        telling += sorted(frozenset.union(*sets) - frozenset.intersection(*sets))
    return telling
