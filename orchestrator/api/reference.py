"""Turns a reference run into the limit that each case must keep to."""

from dataclasses import replace

from orchestrator.analysis.merging import by_kind
from orchestrator.api.reports import load_report
from orchestrator.errors import InputError
from orchestrator.planning.plan import Plan
from orchestrator.records.result import Result
from orchestrator.records.run import PlacedCase, PlannedCase
from orchestrator.report.names import labels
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
                (result.speed.mean, result)
                for result in by_kind(load_report(job.reference).results)
                if result.speed
            ]
            for _, result in sorted(measured, key=lambda pair: pair[0]):
                self._results |= dict.fromkeys(
                    (_key(result), _key(result, *_styles(result))), result
                )

    def applied_to(self, plan: Plan) -> Plan:
        for index, planned in enumerate(plan.cases if self._job.reference else ()):
            if planned.status == "planned":
                plan.cases[index] = self._with_limit(planned)
        return plan

    def _with_limit(self, planned: PlannedCase) -> PlannedCase:
        styles = _styles(planned)
        is_open = bool(styles) and styles[0] not in planned.case.params  # the worker will choose
        result = self._results.get(_key(planned, *styles) if is_open else _key(planned))
        if result is None and planned.limit:
            return planned
        if problem := self._why_unfit(result, planned):
            raise InputError(
                f"expect.reference: {self._job.reference} {problem} for "
                f"{labels([planned])[planned.id]}. Use a run of this job on good, idle hardware, "
                "or give entries a min_throughput or a limit instead."
            )
        assert result and result.figure and self._job.spec.expect  # noqa: PT018
        limit = planned.metric.at_speed(result.figure.mean, 1 - self._job.spec.expect.margin)
        return replace(
            planned, limit=planned.stricter_limit(limit), reference_parameters=result.parameters
        )

    def _why_unfit(self, result: Result | None, planned: PlannedCase) -> str | None:
        if result is None:
            return "has no figure"
        # A name such as net.py:build says nothing of the network behind it.
        for condition, source in (
            ("model file", self._job.models.get(planned.case.code)),
            (
                "prompts" if planned.case.path("prompts") else "weights file",
                self._job.weights.get(planned.case.attachment),
            ),
        ):
            if source and result.conditions.get(condition) != source.digest[:12]:
                return f"ran another network, from a different {condition},"
        return "has only a figure that other work disturbed" if result.disturbed else None


def _styles(row: PlacedCase) -> list[str]:
    return row.workload.keys("style")


def _key(row: PlacedCase, *ignoring: str) -> str:
    """The first release stored the home folder's path, where a job now has a placeholder."""
    case = without_home(row.asked(*ignoring)).replace("<home>", "~")
    return f"{case} {row.measure.sync} {row.measures()}"
