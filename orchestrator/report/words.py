"""How figures and cases are put in words, the same in every format."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from orchestrator.records.hardware import gpu_label
from orchestrator.records.result import Estimate, Result
from orchestrator.records.run import PlannedCase
from orchestrator.report.safe import printable
from orchestrator.spec.case import Case
from orchestrator.spec.catalog import INPUTS

MISSING = "–"
Row = Result | PlannedCase

# Keys that a label has in its own words, or that follow from others.
_SPELT_OUT = {"model", "mode", "device", "device_count", "nodes", "batch_size", "global_batch_size"}
_VALUE_SPEAKS = {"dtype", "api", "engine", "optimizer", "input", "memory_layout"}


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
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def shapes(sizes: list[list[int]] | None) -> str:
    return ", ".join("×".join(map(str, shape)) for shape in sizes) if sizes else MISSING


def where(row: Row) -> str:
    gpus = gpu_label(row.gpus)
    run = f" ({row.run})" if isinstance(row, Result) and row.run else ""
    return printable((", ".join(filter(None, [row.hardware, row.node, gpus])) or MISSING) + run)


def _settings(row: Row) -> dict[str, Any]:
    case = row.case.model_dump(mode="json", exclude=_SPELT_OUT)
    for key in ("args", "env"):
        case |= {f"{key}.{name}": value for name, value in case.pop(key).items()}
    return case | {f"measure.{key}": value for key, value in row.measure.of_the_loop().items()}


def _setting(key: str, value: Any) -> str:
    if key in _VALUE_SPEAKS and isinstance(value, str):
        return value
    if key == "message_size":
        return f"{value / 2**20:,g} MiB" if value >= 2**20 else f"{value:,} bytes"
    if key == "duration":
        return f"for {duration(value)}"
    if key == "sequence_length":
        return f"{value} tokens"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{key.rpartition('.')[2]}={text}"


def devices(case: Case) -> str:
    noun = "GPU" if case.device == "gpu" else "CPU context"
    each = f"all {noun}s" if case.device_count == "all" else plural(case.device_count, noun)
    return each if case.nodes == 1 else f"{case.nodes} nodes × {each}"


def batch(case: Case) -> str:
    return (
        f"batch {case.batch_size}" if case.batch_size else f"global batch {case.global_batch_size}"
    )


def without_batch(label: str) -> str:
    return re.sub(r", (global )?batch \d+", "", label, count=1)


def _telling(settings: list[dict[str, Any]]) -> list[str]:
    """The keys that differ between rows. One that only some rows have says nothing."""
    values = defaultdict(set)
    for one in settings:
        for key, value in one.items():
            if value is not None:
                values[key].add(str(value))
    optional = {key for key in values if key.startswith(("args.", "env."))}
    optional |= {"classes", "weights", "epochs", "xavier_magnitude", "image"}
    return [
        key
        for key, seen in values.items()
        if len(seen) > 1 or (key in optional and any(one.get(key) is None for one in settings))
    ]


def _unusual(case: Case) -> list[str]:
    """Keys that change a figure so much that a reader must not assume their defaults."""
    usual = {
        "engine": "mxnet",
        "dtype": "float32",
        "data": "synthetic",
        "image": None,
        "sequence_length": None,
        "message_size": None,
        "duration": None,
        "input": INPUTS.get(case.model, case.input),
    }
    return [key for key, value in usual.items() if getattr(case, key) != value]


def variants(rows: Sequence[Row]) -> list[str]:
    """For each row, what is unusual in it or sets it apart within its model and mode."""
    settings = list(map(_settings, rows))
    by_model = defaultdict(list)
    for row, one in zip(rows, settings, strict=True):
        by_model[row.case.model, row.case.mode].append(one)
    telling = {model: _telling(own) for model, own in by_model.items()}
    texts = []
    for row, one in zip(rows, settings, strict=True):
        keys = dict.fromkeys(_unusual(row.case) + telling[row.case.model, row.case.mode])
        texts.append(", ".join(_setting(key, one[key]) for key in keys if one.get(key) is not None))
    return list(map(printable, texts))


def labels(rows: Sequence[Row]) -> dict[str, str]:
    """A name for each row's case, by the row's id."""
    names = {}
    for row, variant in zip(rows, variants(rows), strict=True):
        case = row.case
        count = devices(case) if case.devices != 1 else None
        size = batch(case) if case.computes else None
        parts = [printable(" ".join(dict.fromkeys((case.model, case.mode)))), size, count, variant]
        names[row.id] = ", ".join(filter(None, parts))
    return names


def skips(rows: Sequence[Row]) -> list[str]:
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
