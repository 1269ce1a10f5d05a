"""Gets folders to a Docker engine that may not read them.

An NFS server usually treats the engine's root as nobody, who cannot enter a private home.
"""

import shutil
import stat
import threading
from pathlib import Path

import psutil

from orchestrator.node.cache import cache_folder
from orchestrator.node.runtime import WORKER


def is_hidden_from_root(path: Path) -> bool:
    path = path.resolve()
    kinds = {Path(disk.mountpoint): disk.fstype for disk in psutil.disk_partitions(all=True)}
    mount = next((parent for parent in (path, *path.parents) if parent in kinds), None)
    if not (mount and kinds[mount].startswith(("nfs", "lustre", "gpfs"))):
        return False
    on_it = (parent for parent in path.parents if parent.is_relative_to(mount))
    return not all(parent.stat().st_mode & stat.S_IXOTH for parent in on_it)


class Mounts:
    """Our own folders are copied to the node's disk. A user's data may be huge, and is not."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._lock = scratch, threading.Lock()
        self._sources: dict[Path, Path] = {}

    def source(self, folder: Path) -> Path:
        with self._lock:
            if folder not in self._sources:
                is_ours = folder == WORKER or folder.is_relative_to(cache_folder())
                self._sources[folder] = folder
                if is_ours and is_hidden_from_root(folder):
                    copy = self._scratch / f"mount-{id(self)}-{len(self._sources)}"
                    self._sources[folder] = shutil.copytree(folder, copy)
            return self._sources[folder]
