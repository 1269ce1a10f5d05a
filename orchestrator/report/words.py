"""How figures and places are put in words, the same in every format."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from orchestrator.core.case import Case
from orchestrator.core.values import some
from orchestrator.core.workload_spec import Metric
from orchestrator.records.estimate import Estimate, MetricEstimate
from orchestrator.records.hardware import gpu_label
from orchestrator.records.result import Result
from orchestrator.records.run import PlacedCase, PlannedCase
from orchestrator.report.safe import printable

MISSING = "–"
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
        decimals = max(0, 3 - math.floor(math.log10(estimate.mean)))
        return f"{estimate.low:,.{decimals}f} to {estimate.high:,.{decimals}f}"
    return f"{figure(estimate.low)} to {figure(estimate.high)}"


def unit_of(metric: Metric | MetricEstimate) -> str:
    return metric.unit if metric.higher_is_better else f"{metric.unit} (lower is better)"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{share:.1%}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def in_currency(currency: str) -> str:
    """For the end of a title."""
    return f", in {currency}" if currency else ""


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
