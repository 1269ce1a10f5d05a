"""The user's cache: environments and data sets, each made once and whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from orchestrator.node.relay import Say


def cache_folder() -> Path:
    chosen = os.environ.get("ORCHESTRATE_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("orchestrate")


def make_once(
    folder: Path, is_whole: Callable[[Path], bool], make: Callable[[Path], None], say: Say
) -> Path:
    """Fills the folder, unless it is there and whole.

    The work is done aside and renamed into place, so a killed run leaves nothing that looks
    finished, and a child process that outlives it writes where nobody reads.
    """
    if folder.is_dir() and is_whole(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say(f"Waiting for another run, which is preparing {folder.name}.")
        lock.acquire()
    try:
        if not (folder.is_dir() and is_whole(folder)):
            for stale in (folder, *folder.parent.glob(f"{folder.name}.partial-*")):
                shutil.rmtree(stale, ignore_errors=True)
            with tempfile.TemporaryDirectory(
                prefix=f"{folder.name}.partial-", dir=folder.parent
            ) as aside:
                make(Path(aside, folder.name))
                Path(aside, folder.name).rename(folder)
    finally:
        lock.release()
    return folder
