"""Turns a reference run into the least throughput that each case must reach."""

from orchestrator.analysis.merging import by_kind
from orchestrator.api.reports import load_report
from orchestrator.errors import InputError
from orchestrator.planning.plan import Plan
from orchestrator.report.words import labels
from orchestrator.spec.case import STYLE_KEYS
from orchestrator.spec.load import LoadedJob


class Reference:
    """It is read before the run starts, so that a wrong path costs no cluster time."""

    def __init__(self, job: LoadedJob) -> None:
        self._path = job.reference
        self._least: dict[str, float] = {}
        if job.reference and job.spec.expect:
            # Where the reference has several kinds, the fastest sets the standard.
            measured = [
                (one.speed.mean, one)
                for one in by_kind(load_report(job.reference).results)
                if one.speed
            ]
            for mean, result in sorted(measured, key=lambda pair: pair[0]):
                open_style = result.case.key(*STYLE_KEYS)
                for key in (result.case.key(), open_style):
                    self._least[key] = mean * (1 - job.spec.expect.margin)

    def applied_to(self, plan: Plan) -> Plan:
        for index, planned in enumerate(plan.cases if self._path else ()):
            case = planned.case
            key = case.key() if case.api else case.key(*STYLE_KEYS)
            least = max(self._least.get(key, 0), planned.min_throughput or 0)
            if planned.status == "planned" and not least:
                name = labels([planned])[planned.id]
                raise InputError(
                    f"expect.reference: {self._path} has no figure for {name}. "
                    "Use a run of this job, or give the entry a min_throughput."
                )
            plan.cases[index] = planned.model_copy(update={"min_throughput": least or None})
        return plan
