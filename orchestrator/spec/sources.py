"""The user's files that a case needs on its node: model code, exported graphs and weights."""

import functools
import glob
import hashlib
import operator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.atomic import write_atomically
from orchestrator.spec.imports import with_imports


@dataclass(frozen=True)
class Source:
    """Files by their path below one folder. Their content is fixed when the job is read."""

    main: str
    files: dict[str, bytes]
    origin: str = ""
    # The widest permissions for a copy.
    mode: int = 0o666

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(f"{name}\0{len(content)}\0".encode())
            digest.update(content)
        return digest.hexdigest()

    def write(self, folder: Path, mode: int = 0o666) -> Path:
        """Copies the files into a folder of their own, and returns the main one."""
        home = folder / self.digest[:12]
        for name, content in self.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(home / name, content, mode)
        return home / self.main


def read_source(path: Path, extra: list[Path], job_folder: Path | None = None) -> Source:
    """A file; for Python, also what it imports and the extra files among those."""
    if path.suffix != ".py":
        return Source(path.name, {path.name: path.read_bytes()}, str(path), shared_as(path))
    root, _ = with_imports([path], job_folder or path.parent)
    beside = [file for file in extra if file.is_relative_to(root)]
    return source_of(*with_imports([path, *beside], job_folder or path.parent))


def source_of(root: Path, paths: list[Path]) -> Source:
    """The first is the main one."""
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    mode = functools.reduce(operator.and_, map(shared_as, paths))
    return Source(next(iter(files)), files, mode=mode)


def shared_as(path: Path) -> int:
    """The widest permissions that give no one a copy of the file who may not read the file."""
    readers = path.stat().st_mode & 0o044
    return 0o600 | readers | readers >> 1


def exported_weights(graph: Path) -> Path | None:
    """The last `name-0000.params` that was exported along with `name-symbol.json`."""
    stem = glob.escape(graph.name.removesuffix("-symbol.json"))
    return max(graph.parent.glob(f"{stem}-[0-9][0-9][0-9][0-9].params"), default=None)
