"""What a runtime is: somewhere to start a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from orchestrator.records.hardware import Seat
from orchestrator.records.trial import RuntimeName
from orchestrator.shipped import PACKAGE

WORKER = PACKAGE / "worker"
STDOUT, STDERR = 1, 2
SIGNALLED = 128
# As in worker/parent.py, which nothing here may import.
IDLE, RENEW, STOPS = b"\0idle\n", b"renew\n", b"\0stops "


@dataclass(frozen=True)
class Launch:
    """Trials with equal launches can be started by one worker, in turn."""

    seat: Seat
    env: dict[str, str]
    # What the worker reads, at the paths that requests name.
    folders: list[Path]
    memory_mib: int
    spans_nodes: bool
    rdma_devices: tuple[str, ...] = ()
    # Names what the worker imports before it forks its trials. None: each starts afresh.
    imports: str | None = None


@dataclass(frozen=True)
class Exit:
    # 128 more than the signal, if one ended the worker or its trial.
    code: int
    out_of_memory: bool = False


class Worker(Protocol):
    """The parent of trials. It ends with the first one that does not succeed."""

    def send(self, request: bytes) -> None:
        """To a worker that has gone, in vain: its exit code and log will tell why."""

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
