"""Finishes an interrupted run."""

import os
from collections.abc import Iterable
from pathlib import Path

from orchestrator.analysis.results import summarise
from orchestrator.api.reports import write_reports
from orchestrator.api.running import FinishedRun, hardware, measure
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.planning.plan import Plan, replan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.records.run import Run
from orchestrator.records.trial import Trial
from orchestrator.spec.load import LoadedJob, read_spec
from orchestrator.spec.sources import read_folder, read_source
from orchestrator.version import __version__


def resume(
    run: str | os.PathLike[str], *, address: str | None = None, watcher: Watcher | None = None
) -> FinishedRun:
    """Takes the trials that a run still lacks. It runs the model code in the run's folder."""
    watcher, folder = watcher or Watcher(), RunFolder(run)
    with folder.writing():
        record = folder.read_run()
        trials = folder.read_trials(record, may_be_torn=True)
        folder.mend()
        if record.ending == "budget" or (
            record.ending == "complete"
            and not any(one.missing_trials for one in summarise(record, trials.of).results)
        ):
            watcher.message("This run has finished already.")
            return FinishedRun(folder.path, write_reports(folder, record))
        if record.version != __version__:
            raise InputError(
                f"{folder.path} was started by orchestrate {record.version}, whose method may "
                f"differ from {__version__}'s. Resume it with that version."
            )
        job = _stored_job(record, folder)

        def planner(nodes: list[Node]) -> Plan:
            plan = replan(record, job.spec.only, nodes)
            if not plan.pools:
                names = ", ".join(node.name for node in record.nodes[:5])
                raise OrchestrateError(
                    f"None of the run's hardware is here; it ran on {names}. "
                    "Resume it there, or give its cluster's --address."
                )
            return plan

        with hardware(job, planner, folder, address, watcher) as (plan, provision):
            assert provision
            provision.prepare(record.software)
            known = {node.name for node in record.nodes}
            present = {node.name for node in plan.nodes}
            gone = {case.id for case in plan.cases if case.status == "planned"} - plan.pools.keys()
            record = record.model_copy(
                update={
                    "ended": None,
                    "ending": None,
                    "set_aside": {k: v for k, v in record.set_aside.items() if k not in present},
                    "nodes": record.nodes + [node for node in plan.nodes if node.name not in known],
                    "stranded": dict.fromkeys(
                        gone, "its hardware was gone when the run was resumed"
                    ),
                }
            )
            folder.write_run(record)
            if budget := job.spec.measure.budget:
                budget -= _seconds_spent(one for case in plan.cases for one in trials.of(case.id))
            seed = record.seed + trials.count
            schedule = Schedule(plan, record.isolation, budget, seed, trials.of)
            return measure(record, schedule, provision, folder, watcher)


def _stored_job(run: Run, folder: RunFolder) -> LoadedJob:
    job = LoadedJob(
        name=run.name, spec=read_spec(folder.path / "job.yaml"), data_folders=run.data_folders
    )
    for name, stored in run.models.items():
        home = folder.path / "models" / stored.sha256[:12]
        job.models[name] = read_folder(home, stored.path)
        if job.models[name].digest != stored.sha256:
            raise InputError(f"The files in {home} have changed. Restore them, or submit anew.")
    # Weights are not kept in a run folder, which gets passed on.
    for name, stored in run.weights.items():
        path = Path(stored.path)
        if not path.is_file() or (source := read_source(path, [])).digest != stored.sha256:
            raise InputError(f"{path} is missing or has changed. Restore it, or submit anew.")
        job.weights[name] = source
    return job


def _seconds_spent(trials: Iterable[Trial]) -> float:
    """The time during which any trial ran."""
    spent = reached = 0.0
    for start, seconds in sorted((one.started.timestamp(), one.wall_seconds) for one in trials):
        spent += max(0, start + seconds - max(start, reached))
        reached = max(reached, start + seconds)
    return spent
