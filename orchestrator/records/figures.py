"""Asks a case's workload what a trial runs, and what its reply means. Then it speaks for itself."""

from typing import Any

from orchestrator.core.case import Case
from orchestrator.core.workload import Measured
from orchestrator.records.hardware import Gpu
from orchestrator.records.trial import Purpose, Reply, Sizing
from orchestrator.workloads import of_case

# Makers round their figures.
PEAK_ALLOWANCE = 1.02


def at_batch(case: Case, batch: int | None, purpose: Purpose) -> tuple[Case, Sizing | None]:
    """The case that a trial runs. It has a `batch` only where that is searched for."""
    if batch is None:
        return case, None
    workload, params = of_case(case)
    params = workload.at_batch(params, case, batch, is_search=purpose == "search")
    case = case.with_params(vars(params))
    sizing = Sizing(
        batch=batch,
        size=workload.size(params),
        label=workload.label(params, case),
        params={key: case.params[key] for key in workload.spec.keys("size")},
    )
    return case.model_copy(update={"duration": None}) if purpose == "search" else case, sizing


def figures_of(case: Case, reply: Reply, card: Gpu | None = None) -> dict[str, Any]:
    """The fields of a `Trial` that its workload fills in, or that make it a failure."""
    if not (reply.setup and reply.timing):
        return {}
    workload, params = of_case(case)
    setup, timing = reply.setup, reply.timing
    measured = Measured(
        timing.seconds_per_step,
        timing.work,
        setup.tokens_per_sample,
        timing.readings,
        setup.counts or {},
        card,
    )
    if card and (share := workload.share_of_limit(params, case, measured)) > PEAK_ALLOWANCE:
        reason = (
            f"its figure would take {share:.0%} of the peak of {card.name}, so it cannot be right; "
            "check that the step does all of its work"
        )
        return {"status": "failed", "reason": reason, "timing": None}
    asked, built = vars(params), vars(workload.as_built(params, vars(setup)))
    decided = {key: value for key, value in built.items() if value != asked[key]}
    return {"values": workload.values(params, case, measured), "built": decided}
