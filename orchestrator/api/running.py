"""What `submit` and `resume` share: getting the hardware, and running to a report."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.reports import write_reports
from orchestrator.api.surveying import holder, surveyed
from orchestrator.cluster.launchers import Cluster, embedded
from orchestrator.core.values import some
from orchestrator.node.inventory import take_inventory
from orchestrator.node.locks import MachineLocks, wait_until_free
from orchestrator.planning.diagnosis import low_priority
from orchestrator.planning.plan import Plan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.records.result import Report
from orchestrator.records.run import Ending, Run
from orchestrator.report.names import labels
from orchestrator.report.words import where
from orchestrator.spec.load import LoadedJob

if TYPE_CHECKING:
    from orchestrator.cluster.fleet import Fleet
    from orchestrator.cluster.provision import Provision


log = logging.getLogger(__name__)

# `run.json` has the rest.
MAX_CASES_LOGGED = 500


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    report: Report
    # Whether it lacks trials for want of time.
    out_of_budget: bool = False


Planner = Callable[[list[Node]], Plan]
Hardware = tuple[Plan, "Provision | None"]


def hardware(
    job: LoadedJob, planner: Planner, folder: RunFolder, cluster: Cluster, watcher: Watcher
) -> contextlib.AbstractContextManager[Hardware]:
    """The plan, and its nodes reserved."""
    name = holder(f"the run {folder.path.absolute()}")
    if cluster.is_this_machine:
        return _this_machine(job, planner, name, watcher)
    return _cluster(job, planner, name, watcher, cluster)


@contextlib.contextmanager
def _this_machine(
    job: LoadedJob, planner: Planner, name: str, watcher: Watcher
) -> Iterator[Hardware]:
    """With nothing to run here, no Ray is started."""
    node = take_inventory()
    plan = planner([node])
    _announce(plan, watcher)
    if not plan.pools:
        yield plan, None
        return
    # Before Ray starts and until the report is drawn: both would slow another run.
    locks, allocations = MachineLocks(name), plan.allocations(job.spec.isolation)
    wait_until_free(lambda: locks.try_take(allocations), job.spec.measure.max_wait)
    try:
        with surveyed(embedded(), name) as (_, fleet):
            yield plan, _provision(fleet, job, plan)
    finally:
        locks.release()


@contextlib.contextmanager
def _cluster(
    job: LoadedJob, planner: Planner, name: str, watcher: Watcher, cluster: Cluster
) -> Iterator[Hardware]:
    with surveyed(cluster.launcher(), name) as (nodes, fleet):
        plan = planner(nodes)
        _announce(plan, watcher)
        provision = _provision(fleet, job, plan)
        provision.reserve()
        yield plan, provision


def _announce(plan: Plan, watcher: Watcher) -> None:
    """The log names trials by their case's id, so it first says what each id stands for."""
    runnable = [planned for planned in plan.cases if planned.id in plan.pools]
    names = labels(runnable[:MAX_CASES_LOGGED])
    for planned in runnable[:MAX_CASES_LOGGED]:
        log.debug("Case %s: %s on %s.", planned.id, names[planned.id], where(planned))
    if nice := [node for node in plan.nodes if node.niceness > 0]:
        log.warning("On %s, %s.", some([node.name for node in nice], 8), low_priority(nice[0]))
    watcher.planned(plan.cases)


def _provision(fleet: "Fleet", job: LoadedJob, plan: Plan) -> "Provision":
    from orchestrator.cluster.provision import Provision  # only now may Ray be imported

    return Provision(fleet, job, plan)


def measure(
    run: Run, schedule: Schedule, provision: "Provision | None", folder: RunFolder, watcher: Watcher
) -> FinishedRun:
    """However the trials end, the workers are stopped and the report is written."""
    ending: Ending = "interrupted"
    try:
        try:
            if provision:
                from orchestrator.cluster.driver import Driver

                Driver(provision, schedule, folder, run.id, watcher).run()
            ending = schedule.ending()
        except KeyboardInterrupt:
            log.info("Stopping. The report will hold the trials that finished.")
        finally:
            closing = {
                "ended": datetime.now(timezone.utc),
                "ending": ending,
                "out_of_budget": schedule.out_of_budget,
                "attempts": schedule.attempts,
                "trials_wanted": run.trials_wanted | schedule.trials_wanted(),
                "set_aside": run.set_aside | schedule.quarantined,
                "stranded": run.stranded | schedule.stranded,
            }
            # First what is quick: the Jobs API sends SIGKILL three seconds after SIGTERM.
            run = run.model_copy(update=closing)
            folder.write_run(run)
            schedule.release()
            if provision:
                provision.fleet.stop()
            folder.sync()  # also puts back a log that was deleted, so that the run can be resumed
            log.debug("The run ended as %s. Writing its reports.", ending)
            report = write_reports(folder, run)
    except OSError as error:
        raise folder.cannot_write(error) from None
    return FinishedRun(folder.path, report, run.out_of_budget)
