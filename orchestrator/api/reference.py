"""Turns a reference run into the least throughput that each case must reach."""

from orchestrator.analysis.merging import by_kind
from orchestrator.api.reports import load_report
from orchestrator.errors import InputError
from orchestrator.planning.plan import Plan
from orchestrator.records.result import Result
from orchestrator.records.run import PlannedCase
from orchestrator.report.words import labels
from orchestrator.spec.case import STYLE_KEYS
from orchestrator.spec.load import LoadedJob
from orchestrator.spec.secrets import without_home


class Reference:
    """It is read before the run starts, so that a wrong path costs no cluster time."""

    def __init__(self, job: LoadedJob) -> None:
        self._job = job
        self._results: dict[str, Result] = {}
        if job.reference:
            # Where the reference has several kinds, the fastest sets the standard.
            measured = [
                (one.speed.mean, one)
                for one in by_kind(load_report(job.reference).results)
                if one.speed
            ]
            for _, result in sorted(measured, key=lambda pair: pair[0]):
                self._results |= dict.fromkeys((_key(result), _key(result, *STYLE_KEYS)), result)

    def applied_to(self, plan: Plan) -> Plan:
        for index, planned in enumerate(plan.cases if self._job.reference else ()):
            if planned.status == "planned":
                plan.cases[index] = self._with_floor(planned)
        return plan

    def _with_floor(self, planned: PlannedCase) -> PlannedCase:
        result = self._results.get(
            _key(planned) if planned.case.api else _key(planned, *STYLE_KEYS)
        )
        if result is None and planned.min_throughput:
            return planned
        if problem := self._why_unfit(result, planned):
            raise InputError(
                f"expect.reference: {self._job.reference} {problem} for "
                f"{labels([planned])[planned.id]}. Use a run of this job on good, idle hardware, "
                "or give entries a min_throughput instead."
            )
        assert result and result.speed and self._job.spec.expect  # noqa: PT018
        least = result.speed.mean * (1 - self._job.spec.expect.margin)
        return planned.model_copy(
            update={
                "min_throughput": max(least, planned.min_throughput or 0),
                "reference_parameters": result.parameters,
            }
        )

    def _why_unfit(self, result: Result | None, planned: PlannedCase) -> str | None:
        if result is None:
            return "has no figure"
        # A name such as net.py:build says nothing of the network behind it.
        for condition, source in (
            ("model file", self._job.models.get(planned.case.model)),
            ("weights file", self._job.weights.get(planned.case.weights or "")),
        ):
            if source and result.conditions.get(condition) != source.digest[:12]:
                return f"ran another network, from a different {condition},"
        return "has only a figure that other work disturbed" if result.disturbed else None


def _key(row: Result | PlannedCase, *ignoring: str) -> str:
    """The first release stored the home folder's path, where a job now has a placeholder."""
    case = without_home(row.case.key(*ignoring)).replace("<home>", "~")
    return f"{case} {row.measure.sync}"
