"""Runs a job from start to report."""

import contextlib
import os
import random
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.plan import holder
from orchestrator.api.reports import write_reports
from orchestrator.cluster.connect import embedded, existing
from orchestrator.node.inventory import take_inventory
from orchestrator.node.locks import MachineLocks, wait_until_free
from orchestrator.planning.plan import Plan, make_plan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.progress import Watcher
from orchestrator.records.result import Report
from orchestrator.records.run import Ending, Run
from orchestrator.spec.load import LoadedJob
from orchestrator.version import __version__

if TYPE_CHECKING:
    from orchestrator.cluster.fleet import Fleet


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    report: Report


def submit(
    job: LoadedJob,
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    watcher: Watcher | None = None,
) -> FinishedRun:
    """Runs a job on this machine, or on the Ray cluster at `address`.

    Ctrl-C during the trials ends the run early: its report's `ending` is `interrupted`.
    """
    watcher = watcher or Watcher()
    folder = RunFolder.unused(job.name, datetime.now()) if out is None else RunFolder(out)
    folder.check_free()
    name = holder(f"the run {folder.path.absolute()}")

    with contextlib.ExitStack() as stack:
        if address is None:
            node = take_inventory()
            plan = make_plan(job.spec, job.cases, [node])
            watcher.planned(plan.cases)
            # Before Ray starts and until the report is drawn: both would slow another run.
            locks = MachineLocks(name)
            stack.callback(locks.release)
            wait_until_free(lambda: locks.try_take(plan.seats()), watcher.message)
            fleet = None
            if plan.pools:
                stack.enter_context(embedded(len(node.gpus)))
                fleet = _fleet(stack, name, watcher)
                fleet.survey()
        else:
            stack.enter_context(existing(address))
            fleet = _fleet(stack, name, watcher)
            plan = make_plan(job.spec, job.cases, fleet.survey())
            watcher.planned(plan.cases)
            fleet.reserve(plan)
        if fleet:
            fleet.prepare(job, plan)
        return FinishedRun(folder.path, _measure(job, plan, fleet, folder, watcher))


def _fleet(stack: contextlib.ExitStack, name: str, watcher: Watcher) -> "Fleet":
    from orchestrator.cluster.fleet import Fleet  # only now that Ray's settings are in place

    fleet = Fleet(name, watcher)
    stack.callback(fleet.close)
    return fleet


def _measure(
    job: LoadedJob, plan: Plan, fleet: "Fleet | None", folder: RunFolder, watcher: Watcher
) -> Report:
    run = Run(
        name=job.name,
        version=__version__,
        started=datetime.now(timezone.utc),
        seed=random.getrandbits(32),
        placement=job.spec.placement,
        isolation=job.spec.isolation,
        nodes=plan.nodes,
        cases=plan.cases,
    )
    folder.create(run, job.resolved())
    for source in job.models.values():
        source.write(folder.path / "models")
    schedule = Schedule(plan, run.isolation, job.spec.measure.budget, run.seed)
    ending: Ending = "interrupted"
    try:
        if fleet:
            from orchestrator.cluster.driver import drive

            drive(job, schedule, fleet, folder, watcher)
        ending = "budget" if schedule.out_of_budget else "complete"
    except KeyboardInterrupt:
        watcher.message("Stopping. The report will hold the trials that finished.")
    finally:
        if fleet:
            fleet.close()
        folder.write_run(
            run.model_copy(update={"ended": datetime.now(timezone.utc), "ending": ending})
        )
        report = write_reports(folder)
    return report
