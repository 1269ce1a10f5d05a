"""Machine-wide locks on GPUs and cores. Two Rays on one machine know nothing of each other."""

import contextlib
import fcntl
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock, Timeout

from orchestrator.errors import OrchestrateError
from orchestrator.records.hardware import Allocation

log = logging.getLogger(__name__)


def lock_folder() -> Path:
    """One for all users, so not under HOME or TMPDIR."""
    folder = Path(os.environ.get("ORCHESTRATE_LOCKS", "/tmp/orchestrate-locks"))
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(PermissionError):  # another user made it, and did this
        folder.chmod(0o777)
    return folder


class MachineLocks:
    """The kernel frees them when their process dies, however it dies."""

    def __init__(self, holder: str) -> None:
        self._holder = holder
        self._held: list[FileLock] = []

    def try_take(self, allocations: Iterable[Allocation]) -> str | None:
        """Takes all or nothing. Returns None, or what is in use and by whom."""
        folder = lock_folder()
        parts = {
            part
            for allocation in allocations
            for part in (*allocation.gpus, *(f"CPU-{n}" for n in allocation.cpus))
        }
        for part in sorted(parts):
            lock = FileLock(folder / f"{part}.lock", mode=0o666, thread_local=False)
            note = folder / f"{part}.holder"
            try:
                lock.acquire(blocking=False)
            except Timeout:
                holder = "another run"
                with contextlib.suppress(OSError, ValueError), note.open() as file:
                    holder = file.read(500)
                if holder == self._holder:
                    continue  # a second node of this run, on the same machine
                self.release()
                return f"{part} is in use by {holder}"
            self._held.append(lock)
            note.unlink(missing_ok=True)
            with note.open("x") as file:
                file.write(self._holder)
        return None

    def release(self) -> None:
        while self._held:
            self._held.pop().release()


def wait_until_free(
    attempt: Callable[[], str | None], patience: float, level: int = logging.INFO
) -> None:
    told, deadline = None, time.monotonic() + patience
    while busy := attempt():
        if time.monotonic() > deadline:
            raise OrchestrateError(
                f"Gave up after {patience:g} s: {busy}. Try later, or raise measure.max_wait."
            )
        if busy != told:
            log.log(level, "Waiting: %s.", busy)
            told = busy
        time.sleep(1)


class Owner:
    """A name for what an agent makes on this machine, with a lock that lasts as long as it does.

    What a killed agent left is cleared by the next one.
    """

    def __init__(self, scratch: Path) -> None:
        self.name = os.urandom(8).hex()
        self._lock = FileLock(_owner_lock(self.name), mode=0o666, thread_local=False)
        self._lock.acquire()
        sweep_abandoned(scratch)
        self.folder = scratch / f"orchestrate-owner-{self.name}"
        self.folder.mkdir(mode=0o700)

    def release(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        _owner_lock(self.name).unlink(missing_ok=True)
        self._lock.release()


def scratch_folder() -> Path:
    """Data loaders put sockets below it, and a socket's path has 107 bytes at most."""
    return Path(folder if len(os.fsencode(folder := tempfile.gettempdir())) <= 24 else "/tmp")


def sweep_abandoned(scratch: Path) -> None:
    for left in scratch.glob("orchestrate-owner-*"):
        if is_abandoned(name := left.name.rpartition("-")[2], if_unknown=False):
            shutil.rmtree(left, ignore_errors=True)
            _owner_lock(name).unlink(missing_ok=True)


def _owner_lock(name: str) -> Path:
    return lock_folder() / f"owner-{name}.lock"


def is_abandoned(owner: str, if_unknown: bool) -> bool:
    """An owner that keeps its locks elsewhere, as in another container, is not known."""
    try:
        with _owner_lock(owner if owner.isalnum() else "").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except FileNotFoundError:
        return if_unknown
    return True
