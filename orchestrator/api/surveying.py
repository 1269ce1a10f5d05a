"""Joins a Ray, and finds what its nodes have."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from orchestrator.cluster.connect import connected
from orchestrator.cluster.launchers import Cluster, Launcher
from orchestrator.records.hardware import Node

if TYPE_CHECKING:
    from orchestrator.cluster.fleet import Fleet


def holder(what: str) -> str:
    """How a run that waits for this one names it."""
    return f"{what} (process {os.getpid()} on {socket.gethostname()})"


@contextlib.contextmanager
def surveyed(launcher: Launcher, name: str) -> Iterator[tuple[list[Node], "Fleet"]]:
    """The nodes of a Ray, and an actor on each."""
    with launcher as head, connected(head.address):
        from orchestrator.cluster.fleet import Fleet  # Ray reads its settings as it loads

        with contextlib.closing(Fleet(name, head)) as fleet:
            yield fleet.survey(), fleet


def looking_at(cluster: Cluster) -> contextlib.AbstractContextManager[tuple[list[Node], "Fleet"]]:
    return surveyed(cluster.launcher(), holder("a survey"))
