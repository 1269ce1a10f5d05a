"""Parses `run.json` one case at a time, since all of them as dicts would not fit in memory."""

import json
import re
from typing import Any

from orchestrator.core.bulk import Shared, unchecked
from orchestrator.core.case import Case
from orchestrator.core.workload_spec import Label, Metric, WorkloadSpec
from orchestrator.records.base import FORMAT
from orchestrator.records.migration import DAMAGE
from orchestrator.records.run import PlannedCase, Run
from orchestrator.spec.job import TrialMeasure

# The run gives each case its own, which may come later in the file.
_NO_WORKLOAD = WorkloadSpec(metrics=(Metric(name="", unit=""),))
# Python's parser takes half of such a pair, which could not be written again.
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _case(fields: Any) -> Case:
    """Through JSON, whose parser limits how deep its values nest."""
    return Case.model_validate_json(json.dumps(fields))


_PARTS: dict[str, Any] = {
    "case": _case,
    "measure": TrialMeasure.model_validate,
    "label": Label.model_validate,
}


def parse_run(text: str, shared: Shared) -> Run | None:
    """None unless it is plainly valid, and of today's format."""

    def as_case(fields: dict[str, Any]) -> Any:
        if "is_spare" not in fields or "workload_name" not in fields:
            return fields
        parts = {key: shared.made(make, fields[key]) for key, make in _PARTS.items()}
        planned = vars(PlannedCase.model_validate(fields | parts | {"workload": _NO_WORKLOAD}))
        repeated = {key: shared(planned[key]) for key in ("entries", "chosen", "hardware", "build")}
        return unchecked(PlannedCase, planned | repeated)

    if _SURROGATE.search(text):
        return None
    try:
        fields = json.loads(text, object_hook=as_case)
        is_todays = fields["format"] == FORMAT and "workloads" in fields
        return Run.model_validate(fields) if is_todays else None
    except (*DAMAGE, RecursionError):
        return None
