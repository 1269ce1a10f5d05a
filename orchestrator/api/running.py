"""What `submit` and `resume` share: getting the hardware, and running to a report."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.plan import holder
from orchestrator.api.reports import write_reports
from orchestrator.cluster.connect import embedded, existing
from orchestrator.errors import RunStoppedError
from orchestrator.node.inventory import take_inventory
from orchestrator.node.locks import MachineLocks, wait_until_free
from orchestrator.planning.plan import Plan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.records.result import Report
from orchestrator.records.run import Ending, Run
from orchestrator.spec.load import LoadedJob

if TYPE_CHECKING:
    from orchestrator.cluster.provision import Provision


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    report: Report


@contextlib.contextmanager
def hardware(
    job: LoadedJob,
    planner: Callable[[list[Node]], Plan],
    folder: RunFolder,
    address: str | None,
    watcher: Watcher,
) -> Iterator[tuple[Plan, "Provision | None"]]:
    """The plan, and its nodes reserved. With nothing to run here, no Ray is started."""
    name = holder(f"the run {folder.path.absolute()}")
    with contextlib.ExitStack() as stack:
        if address is None:
            node = take_inventory()
            plan = planner([node])
            watcher.planned(plan.cases)
            if not plan.pools:
                yield plan, None
                return
            # Before Ray starts and until the report is drawn: both would slow another run.
            locks = MachineLocks(name)
            stack.callback(locks.release)
            seats = plan.seats(job.spec.isolation)
            wait_until_free(
                lambda: locks.try_take(seats), job.spec.measure.max_wait, watcher.message
            )
        stack.enter_context(embedded(len(node.gpus)) if address is None else existing(address))

        # These import Ray, which reads its settings as it loads.
        from orchestrator.cluster.fleet import Fleet
        from orchestrator.cluster.provision import Provision

        fleet = Fleet(name, watcher)
        stack.callback(fleet.close)
        nodes = fleet.survey()
        if address is not None:
            plan = planner(nodes)
            watcher.planned(plan.cases)
        provision = Provision(fleet, job, plan)
        if address is not None:
            provision.reserve()
        yield plan, provision


def measure(
    run: Run, schedule: Schedule, provision: "Provision | None", folder: RunFolder, watcher: Watcher
) -> FinishedRun:
    """However the trials end, the workers are stopped and the report is written."""
    ending: Ending = "interrupted"
    try:
        try:
            if provision:
                from orchestrator.cluster.driver import Driver

                Driver(provision, schedule, folder).run()
            ending = "budget" if schedule.out_of_budget else "complete"
        except KeyboardInterrupt:
            watcher.message("Stopping. The report will hold the trials that finished.")
        finally:
            closing = {
                "ended": datetime.now(timezone.utc),
                "ending": ending,
                "set_aside": run.set_aside | schedule.set_aside,
                "stranded": run.stranded | schedule.stranded,
            }
            # First what is quick: the Jobs API sends SIGKILL three seconds after SIGTERM.
            folder.write_run(run.model_copy(update=closing))
            if provision:
                provision.fleet.close()
            report = write_reports(folder)
    except OSError as error:
        raise RunStoppedError(
            f"Cannot write to {folder.path}: {error.strerror}.", folder.path
        ) from None
    return FinishedRun(folder.path, report)
