"""Scratch folders and containers have an owner, so that what a killed one left can be cleared."""

import fcntl
import os
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

from orchestrator.node.locks import lock_folder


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
