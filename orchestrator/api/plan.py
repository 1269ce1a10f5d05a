"""What a job would run, and where."""

import os
import socket

from orchestrator.node.inventory import take_inventory
from orchestrator.planning.plan import make_plan
from orchestrator.records.progress import Watcher
from orchestrator.records.run import PlannedCase
from orchestrator.spec.load import LoadedJob


def holder(what: str) -> str:
    """How a run that waits for this one names it."""
    return f"{what} (process {os.getpid()} on {socket.gethostname()})"


def plan(job: LoadedJob, *, address: str | None = None) -> list[PlannedCase]:
    """The job's cases on this machine, or on the Ray cluster at `address`. Nothing is run."""
    if address is None:
        return make_plan(job.spec, job.cases, [take_inventory()]).cases

    from orchestrator.cluster.connect import existing

    with existing(address):
        from orchestrator.cluster.fleet import Fleet

        nodes = Fleet(holder("a plan"), Watcher()).survey()
    return make_plan(job.spec, job.cases, nodes).cases
