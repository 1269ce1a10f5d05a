"""A report as CSV: one row for each result."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from orchestrator.records.result import Report, Result
from orchestrator.report.acceptance import headline
from orchestrator.report.safe import printable

_ENDS = ("mean", "low", "high")


def spreadsheet(report: Report) -> str:
    verdict = {"acceptance": headline(report)} if report.acceptance else {}
    rows = [
        verdict | {key: _cell(value) for key, value in _row(result).items()}
        for result in report.results
    ]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writerow({column: _cell(column) for column in columns})
    writer.writerows(rows)
    return text.getvalue()


def is_spreadsheet(path: Path) -> bool:
    """Whether a file begins as these do. With its `hardware`, it would pass for a price file."""
    with path.open("rb") as file:
        return b",hardware,status,throughput_mean," in file.readline(1000)


def _row(result: Result) -> dict[str, Any]:
    def parts(name: str, *fields: str) -> dict[str, Any]:
        return {f"{name}_{field}": getattr(getattr(result, name), field, None) for field in fields}

    def own(*fields: str) -> dict[str, Any]:
        return {field: getattr(result, field) for field in fields}

    case = result.case.documented()
    return {
        **{key: case.pop(key) for key in ("model", "mode", "batch_size", "device_count")},
        **own("hardware", "status"),
        **parts("throughput", *_ENDS),
        **parts("latency_ms", "p50", "p90", "p99"),
        **parts("tokens_per_second", *_ENDS),
        **parts("bandwidth", *_ENDS),
        **parts("telemetry", "power_w", "joules_per_sample", "memory_mib"),
        **own("trials", "targets", "within_tolerance", "disturbed", "parameters", "precision"),
        **own("peak_memory_mib", "compile_seconds"),
        **own("data_wait_share", "run", "node", "gpus", "runtime", "reason", "shortfall", "notes"),
        **case,
        # The first metric, whichever it is, and then each by its name.
        "metric": result.metric.name,
        "unit": result.metric.unit,
        **{field: getattr(result.figure, field, None) for field in _ENDS},
        **own("share_of_peak", "busy_share", "host_bound"),
        **{
            f"{name}_{field}": getattr(estimate, field)
            for name, estimate in result.metrics.items()
            for field in _ENDS
        },
    }


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False) if value else None
    if not isinstance(value, str):
        return value
    # A spreadsheet would run a cell that begins like a formula.
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
