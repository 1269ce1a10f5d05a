"""What a job would run, and where."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from orchestrator.node.inventory import take_inventory
from orchestrator.planning.plan import make_plan
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.records.run import PlannedCase
from orchestrator.spec.load import LoadedJob

if TYPE_CHECKING:
    from orchestrator.cluster.fleet import Fleet


def holder(what: str) -> str:
    """How a run that waits for this one names it."""
    return f"{what} (process {os.getpid()} on {socket.gethostname()})"


@contextlib.contextmanager
def surveyed(address: str) -> Iterator[tuple[list[Node], "Fleet"]]:
    from orchestrator.cluster.connect import existing

    with existing(address):
        from orchestrator.cluster.fleet import Fleet  # Ray reads its settings as it loads

        fleet = Fleet(holder("a survey"), Watcher())
        yield fleet.survey(), fleet


def plan(job: LoadedJob, *, address: str | None = None) -> list[PlannedCase]:
    """The job's cases on this machine, or on the Ray cluster at `address`. Nothing is run."""
    if address is None:
        return make_plan(job, [take_inventory()]).cases
    with surveyed(address) as (nodes, _):
        return make_plan(job, nodes).cases
