"""Joins a Ray, and finds what its nodes have."""

import contextlib
import os
import socket
from collections.abc import Iterator
from typing import TYPE_CHECKING

from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher

if TYPE_CHECKING:
    from orchestrator.cluster.fleet import Fleet


def holder(what: str) -> str:
    """How a run that waits for this one names it."""
    return f"{what} (process {os.getpid()} on {socket.gethostname()})"


@contextlib.contextmanager
def surveyed(
    ray: contextlib.AbstractContextManager[str], name: str, watcher: Watcher
) -> Iterator[tuple[list[Node], "Fleet"]]:
    """The nodes of a Ray, and an actor on each."""
    with ray:
        from orchestrator.cluster.fleet import Fleet  # Ray reads its settings as it loads

        with contextlib.closing(Fleet(name, watcher)) as fleet:
            yield fleet.survey(), fleet


def looking_at(address: str) -> contextlib.AbstractContextManager[tuple[list[Node], "Fleet"]]:
    from orchestrator.cluster.connect import existing

    return surveyed(existing(address), holder("a survey"), Watcher())
