"""Parses `run.json` one case at a time, since all of them as dicts would not fit in memory."""

import json
from typing import Any

from pydantic import BaseModel

from orchestrator.core.bulk import Shared, unchecked
from orchestrator.core.case import Case
from orchestrator.core.workload_spec import Label, Metric, WorkloadSpec
from orchestrator.records.base import FORMAT
from orchestrator.records.migration import DAMAGE
from orchestrator.records.run import PlannedCase
from orchestrator.spec.job import TrialMeasure

_PARTS: dict[str, type[BaseModel]] = {"case": Case, "measure": TrialMeasure, "label": Label}
# The run gives each case its own, which may come later in the file.
_NO_WORKLOAD = WorkloadSpec(metrics=(Metric(name="", unit=""),))


class _Formatted(BaseModel):
    format: int = FORMAT


def parse_run(text: str, shared: Shared) -> tuple[int, Any]:
    """Its format, and its fields. An invalid case is left as it is, for `Run` to refuse."""

    def as_case(fields: dict[str, Any]) -> Any:
        if "is_spare" not in fields or "workload_name" not in fields:
            return fields
        try:
            parts = {key: shared.made(_PARTS[key].model_validate, fields[key]) for key in _PARTS}
            planned = vars(PlannedCase.model_validate(fields | parts | {"workload": _NO_WORKLOAD}))
        except DAMAGE:
            return fields
        repeated = {key: shared(planned[key]) for key in ("entries", "chosen", "hardware", "build")}
        return unchecked(PlannedCase, planned | repeated)

    fields = json.loads(text, object_hook=as_case)
    return _Formatted.model_validate(fields).format, fields
