"""The user's cache: environments and data sets, each made once and whole or not at all."""

import contextlib
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from orchestrator.node.relay import Say

# The same folder, for a shell on a machine that has no Python yet.
SHELL_CACHE = "${ORCHESTRATE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/orchestrate}"
_STALE_SECONDS = 86400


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
            ours = f"{folder.name}.partial-{socket.gethostname()}-"
            _clear(folder, ours)
            with tempfile.TemporaryDirectory(prefix=ours, dir=folder.parent) as aside:
                make(Path(aside, folder.name))
                put_in_place(Path(aside, folder.name), folder)
    finally:
        lock.release()
    return folder


def _clear(folder: Path, ours: str) -> None:
    """On some shared disks a lock holds only on its own node, so another node may be at work."""
    shutil.rmtree(folder, ignore_errors=True)
    for partial in folder.parent.glob(f"{folder.name}.partial-*"):
        with contextlib.suppress(OSError):
            is_stale = time.time() - partial.stat().st_mtime > _STALE_SECONDS
            if is_stale or partial.name.startswith(ours):
                shutil.rmtree(partial, ignore_errors=True)


def put_in_place(made: Path, folder: Path) -> None:
    """If another node was quicker, its folder stays."""
    try:
        made.rename(folder)
    except OSError:
        if not folder.is_dir():
            raise


def files_in(folder: Path) -> list[Path]:
    """At any depth and in a fixed order, with links followed."""
    walk = os.walk(folder, followlinks=True)
    paths = (Path(parent, name) for parent, _, names in walk for name in names)
    return sorted(path for path in paths if path.is_file())


def link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source.resolve(), target)
    except OSError:  # as across file systems
        shutil.copyfile(source, target)
