"""Machine-wide locks on GPUs and cores. Two Rays on one machine know nothing of each other."""

import contextlib
import logging
import os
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

    def __init__(self, holder: str, member: str = "") -> None:
        """`member` tells the nodes of one run apart, since several may be on one machine."""
        self._holder, self._member = holder, member
        self._held: dict[str, FileLock] = {}

    def try_take(self, allocations: Iterable[Allocation]) -> str | None:
        """Takes all or nothing. Returns None, or what is in use and by whom."""
        folder = lock_folder()
        parts = {
            part
            for allocation in allocations
            for part in (*allocation.gpus, *(f"CPU-{n}" for n in allocation.cpus))
        }
        for part in sorted(parts - self._held.keys()):
            lock = FileLock(folder / f"{part}.lock", mode=0o666, thread_local=False)
            note = folder / f"{part}.holder"
            try:
                lock.acquire(blocking=False)
            except Timeout:
                holder, member = "another run", ""
                with contextlib.suppress(OSError, ValueError), note.open() as file:
                    holder, _, member = file.read(5000).partition("\0")
                # Its own member's lock is that of an actor which is dying, and will not last.
                if holder == self._holder and member != self._member:
                    continue
                self.release()
                return f"{part} is in use by {holder}"
            self._held[part] = lock
            note.unlink(missing_ok=True)
            with note.open("x") as file:
                file.write(f"{self._holder}\0{self._member}")
        return None

    def release(self) -> None:
        while self._held:
            self._held.popitem()[1].release()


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
