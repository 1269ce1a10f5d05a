"""Summarises a run's trials as one result for each planned case."""

from collections import Counter, defaultdict

from orchestrator.analysis.acceptance.verdict import accept
from orchestrator.analysis.aggregate import aggregate
from orchestrator.analysis.completeness import ending_of
from orchestrator.analysis.evidence import RunFacts, evidence_of
from orchestrator.analysis.scaling import add_scaling
from orchestrator.analysis.stragglers import find_stragglers
from orchestrator.core.bulk import without_collection
from orchestrator.records.findings import part
from orchestrator.records.kinds import host
from orchestrator.records.result import Heated, NodeSoftware, Origin, Report, Result
from orchestrator.records.run import PlannedCase, Run
from orchestrator.records.trial import TrialsOf

NOT_TRIED = "not tried"


@without_collection()
def summarise(run: Run, trials_of: TrialsOf, folder: str = "RUN") -> Report:
    """`folder` is for the command that finishes the run."""
    results, environments, heat_ups, logged = [], {}, [], 0
    cases, facts = [], RunFacts(run)
    for case in run.cases:
        attempts = trials_of(case.id)
        if case.is_spare and not attempts:
            continue
        cases.append(case)
        logged += len(attempts)
        results.append(aggregate(case, [evidence_of(case, attempts, facts)]))
        for trial in attempts:
            if trial.timing and trial.timing.heat_up:
                parts = [part(c.node, *(gpu.index for gpu in c.gpus)) for c in trial.contexts]
                heat_ups.append(Heated(**dict(trial.timing.heat_up), parts=parts))
            for context in trial.contexts:
                if trial.setup:
                    environments[context.node, context.environment, context.driver] = (
                        context,
                        trial.setup,
                    )
    _add_memory_limits(cases, results)
    add_scaling(results)
    slow = find_stragglers(results, run.kinds)
    ending = ending_of(run, results, logged)
    report = Report(
        name=run.name,
        version=run.version,
        started=run.started,
        ending=ending,
        origins=[],
        nodes=run.nodes,
        kinds=run.kinds,
        set_aside=run.set_aside,
        environments=[
            NodeSoftware(
                versions=setup.versions,
                **context.model_dump(include={"node", "runtime", "environment", "driver"}),
            )
            for context, setup in environments.values()
        ],
        heat_ups=heat_ups,
        acceptance=run.expect and accept(run, run.expect, results, slow, folder),
        suspects=slow,
        results=results,
    )
    origin = Origin(
        identity=run.identity,
        started=run.started,
        ending=ending,
        succeeded=report.succeeded or report.is_unverified,
        devices=_usable(run),
    )
    return report.model_copy(update={"origins": [origin]})


def _usable(run: Run) -> Counter[str]:
    nodes = [node for node in run.nodes if node.name not in run.set_aside]
    gpus = [gpu for node in nodes for gpu in node.gpus]
    if run.only_gpus is not None:
        gpus = [gpu for gpu in gpus if gpu.names.intersection(run.only_gpus)]
    return Counter([*map(host, nodes), *(gpu.name for gpu in gpus)])


def _add_memory_limits(cases: list[PlannedCase], results: list[Result]) -> None:
    """A size above one that ran out of memory is not tried, and has the same finding."""
    if not any(result.status == "out_of_memory" for result in results):
        return
    families = defaultdict(list)
    for case, result in zip(cases, results, strict=True):
        if case.status == "planned":
            families[case.family()].append((case.size or 0, result))
    for members in families.values():
        fitted = too_large = None
        for _, result in sorted(members, key=lambda member: member[0]):
            if result.status == "ok":
                fitted = result.size
                if too_large:  # it was stopped when a smaller size ran out of memory
                    result.missing_trials = 0
            elif result.status == "out_of_memory":
                too_large = too_large or result.size
            elif too_large and result.status == "skipped":
                size = f"{result.workload.size_name} {too_large}"
                result.status, result.missing_trials = "out_of_memory", 0
                result.reason = f"{NOT_TRIED}: {size} already ran out of memory"
            if result.status == "out_of_memory" and result.workload.size_is_batch:
                result.largest_batch = fitted
