"""Every key that a case can have: those that all have, and each workload's own."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from orchestrator.core.case import Case
from orchestrator.core.models import parse_model
from orchestrator.core.values import choice, spelling
from orchestrator.workloads import DEFAULT_MODE, WORKLOADS

# Of a key that several workloads have, the first one's.
FIELDS: dict[str, FieldInfo] = dict(Case.model_fields)
for _workload in WORKLOADS.values():
    for _name, _field in _workload.Params.model_fields.items():
        FIELDS.setdefault(_name, _field)

DEFAULTS = {name: None if field.is_required() else field.default for name, field in FIELDS.items()}
DEFAULTS["mode"] = DEFAULT_MODE


def _model_or_alias(value: Any) -> str:
    is_alias = any(spelling(value) == workload.model_alias for workload in WORKLOADS.values())
    return spelling(value) if is_alias else parse_model(value)


def value_types() -> dict[str, Any]:
    """The type of one value of each key, as a job writes it."""
    modes: Any = Literal.__getitem__(tuple(WORKLOADS))
    aliases = {alias: mode for mode, workload in WORKLOADS.items() for alias in workload.aliases}
    return {name: field.rebuild_annotation() for name, field in FIELDS.items()} | {
        "mode": Annotated[modes, choice(modes, aliases)],
        "model": Annotated[str, BeforeValidator(_model_or_alias)],
    }
