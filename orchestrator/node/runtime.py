"""What a runtime is: somewhere to start a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.records.hardware import Seat
from orchestrator.records.trial import RuntimeName
from orchestrator.shipped import PACKAGE

WORKER = PACKAGE / "worker"
STDOUT, STDERR = 1, 2


@dataclass(frozen=True)
class Launch:
    request: str
    seat: Seat
    env: dict[str, str]
    # What the worker reads, at the paths that the request names.
    folders: list[Path]
    memory_mib: int
    spans_nodes: bool
    rdma_devices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Exit:
    # Negative for a signal.
    code: int
    out_of_memory: bool = False


class Worker(Protocol):
    def read(self, timeout: float) -> list[tuple[int, bytes]]:
        """Output that has arrived, by stream; empty after the timeout or at its end."""

    def exit(self) -> Exit | None:
        """None while it runs."""

    def close(self) -> None:
        """Kills it and its children, and returns when its devices are free."""


class Runtime(Protocol):
    """A runtime with one environment ready in it."""

    name: RuntimeName
    # Equal wherever the software is the same.
    identity: str
    # The id of this node's copy of the image.
    image: str | None
    # Where a worker finds this machine's `/`.
    root: str

    def start(self, launch: Launch) -> Worker: ...
