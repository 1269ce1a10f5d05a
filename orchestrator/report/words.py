"""How figures and cases are put in words, the same in every format."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from orchestrator.core.case import Case
from orchestrator.core.values import some
from orchestrator.core.workload_spec import Metric
from orchestrator.records.estimate import Estimate
from orchestrator.records.hardware import gpu_label
from orchestrator.records.result import Result
from orchestrator.records.run import PlacedCase, PlannedCase
from orchestrator.report.safe import printable

MISSING = "–"
# Keys that a label has in its own words.
_SPELT_OUT = {"model", "mode", "device", "device_count", "nodes"}
_MIXED = {"amp": "mixed precision", "amp_bfloat16": "mixed bfloat16"}


def figure(value: float | None) -> str:
    """Three significant digits, and all that stand before the point."""
    if value is None:
        return MISSING
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def interval(estimate: Estimate | None) -> str:
    if estimate is None or estimate.low is None or estimate.high is None:
        return MISSING
    half = estimate.high - estimate.mean
    if 0 < half < estimate.mean / 20 and estimate.mean < 1000:
        decimals = min(4, max(0, 3 - math.floor(math.log10(estimate.mean))))
        return f"{estimate.low:,.{decimals}f} to {estimate.high:,.{decimals}f}"
    return f"{figure(estimate.low)} to {figure(estimate.high)}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: list[str], conjunction: str = "and") -> str:
    """Such as `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def shares(weights: dict[str, float], most: int) -> str:
    """The largest first."""
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    return some([f"{name} {100 * share:.3g}%" for name, share in ranked if share], most, "; ")


def precisions(dtypes: Iterable[str | None]) -> list[str]:
    return sorted({_MIXED.get(name, name) for name in dtypes if name})


def heading(metric: Metric) -> str:
    return metric.heading or f"{title(metric)}, {metric.unit}"


def title(metric: Metric) -> str:
    return metric.title or metric.name.replace("_", " ").capitalize()


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def shapes(sizes: list[list[int]] | None) -> str:
    return ", ".join("×".join(map(str, shape)) for shape in sizes) if sizes else MISSING


def where(row: PlacedCase) -> str:
    gpus = None if row.pair else gpu_label(row.gpus)  # a pair is in the case's name
    run = f" ({row.run})" if isinstance(row, Result) and row.run else ""
    return printable((", ".join(filter(None, [row.hardware, row.node, gpus])) or MISSING) + run)


def devices(case: Case) -> str:
    noun = "GPU" if case.device == "gpu" else "CPU context"
    each = f"all {noun}s" if case.device_count == "all" else plural(case.device_count, noun)
    return each if case.nodes == 1 else f"{case.nodes} nodes × {each}"


class Name(NamedTuple):
    """A case's label in parts, so that a table or a chart can leave out what it shows anyway."""

    subject: str | None
    mode: str | None
    size: str | None
    devices: str | None
    variant: str

    def without(self, *parts: str) -> str:
        subject, mode, *rest = self._replace(**dict.fromkeys(parts))  # type: ignore[arg-type]
        head = " ".join(filter(None, (subject, mode)))
        return printable(", ".join(filter(None, (head, *rest)))) or self.without()


def names(rows: Sequence[PlacedCase]) -> dict[str, Name]:
    """By the row's id. A name has what is unusual in a case, or sets it apart from its like."""
    alike = defaultdict(list)
    for row in rows:
        alike[row.label.subject, row.case.mode].append((row, _settings(row)))
    named = {}
    for members in alike.values():
        telling = _telling(members)
        for row, settings in members:
            case = row.case
            keys = dict.fromkeys([*row.label.shown, "image", "duration", *telling])
            variant = ", ".join(_setting(row, k, settings[k]) for k in keys if k in settings)
            count = gpu_label(row.pair) or (devices(case) if case.devices != 1 else None)
            named[row.id] = Name(row.label.subject, case.mode, row.label.size, count, variant)
    return named


def labels(rows: Sequence[PlacedCase]) -> dict[str, str]:
    return {row_id: name.without() for row_id, name in names(rows).items()}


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


def _telling(members: list[tuple[PlacedCase, dict[str, Any]]]) -> list[str]:
    """The keys that differ between rows.

    A key that only some rows have mostly follows from another, and then says nothing.
    """
    values, counts = defaultdict(set), Counter[str]()
    for _, settings in members:
        counts.update(settings.keys())
        for key, value in settings.items():
            values[key].add(str(value))
    partial = [key for key in values if counts[key] < len(members)]
    telling = [key for key in values if len(values[key]) > 1 or ("." in key and key in partial)]
    namesakes = defaultdict(set)
    for row, settings in members if partial else ():
        told = str([settings.get(key) for key in (*row.label.shown, "duration", *telling)])
        present = frozenset(settings.keys() & partial)
        namesakes[row.label.size, row.case.devices, row.case.device, told].add(present)
    for sets in namesakes.values():
        telling += sorted(frozenset.union(*sets) - frozenset.intersection(*sets))
    return telling


def skips(rows: Sequence[Result | PlannedCase]) -> list[str]:
    """One line for each reason."""
    several = len({row.hardware for row in rows if row.hardware}) > 1
    counts = Counter(
        (row.case.device, row.hardware, row.reason) for row in rows if row.status == "skipped"
    )
    return [
        printable(
            f"Skipped {plural(count, 'GPU case' if device == 'gpu' else 'case')}"
            f"{f' on {hardware}' if several and hardware else ''}: {reason}."
        )
        for (device, hardware, reason), count in counts.items()
    ]
