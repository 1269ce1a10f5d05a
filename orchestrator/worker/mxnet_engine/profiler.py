"""Time per operator, from MXNet's own profiler."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any, Callable

import mxnet as mx

_BOOKKEEPING = {
    "DeleteVariable",
    "SetValueOp",
    "WaitForVar",
    "DeleteOperator",
    "ResourceParallelRandomSetSeed",
}
# Backward operators that are not named `_backward_` plus their forward one.
_FORWARD_OF = {
    "_backward_add": "elemwise_add",
    "_backward_sub": "elemwise_sub",
    "_backward_mul": "elemwise_mul",
    "_backward_div": "elemwise_div",
}


def profile(run: Callable[[], object], without_gradient: set[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "trace.json"
        mx.profiler.set_config(
            filename=str(file),
            profile_symbolic=True,
            profile_imperative=True,
            profile_memory=False,
            profile_api=False,
            aggregate_stats=True,
            continuous_dump=False,
        )
        mx.profiler.set_state("run")
        run()
        mx.profiler.dump(finished=True)
        totals = json.loads(mx.profiler.dumps(format="json"))["Time"]
        trace = file.read_text()

    by_name = {**totals.get("operator", {}), **totals.get("Custom Operator", {})}
    operators = [
        {
            "name": name,
            "calls": item["Count"],
            "total_ms": item["Total"],
            "backward_of": _forward_of(name, by_name),
            "needs_no_gradient": name in without_gradient and f"_backward_{name}" not in by_name,
        }
        for name, item in by_name.items()
        if name not in _BOOKKEEPING
    ]
    return {"operators": sorted(operators, key=lambda item: -item["total_ms"]), "trace": trace}


def _forward_of(name: str, operators: dict[str, Any]) -> str | None:
    if not name.startswith("_backward_"):
        return None
    stem = name[len("_backward_") :]
    return next(
        (
            candidate
            for candidate in (_FORWARD_OF.get(name), stem, f"_{stem}")
            if candidate in operators
        ),
        None,
    )
