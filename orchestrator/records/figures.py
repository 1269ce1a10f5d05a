"""Asks a case's workload what a worker's reply means. From then on, a trial speaks for itself."""

from typing import Any

from orchestrator.core.case import Case
from orchestrator.core.workload import Measured
from orchestrator.records.trial import Reply
from orchestrator.workloads import of_case


def figures_of(case: Case, reply: Reply) -> dict[str, Any]:
    """The fields of a `Trial` that its workload fills in."""
    if not (reply.setup and reply.timing):
        return {}
    workload, params = of_case(case)
    timing = reply.timing
    measured = Measured(
        timing.seconds_per_step, timing.work, reply.setup.tokens_per_sample, timing.readings
    )
    built = workload.as_built(params, dict(reply.setup))
    return {
        "values": workload.values(params, case, measured),
        "built": {key: value for key, value in built if value != getattr(params, key)},
    }
