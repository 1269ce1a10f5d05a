"""The user's files that a case needs on its node: model code, exported graphs and weights."""

import ast
import glob
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.atomic import write_atomically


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


def read_source(path: Path, extra: list[Path]) -> Source:
    """A file; for Python, also what it imports from beside it and the extra files there.

    Imports are followed, rather than the folder taken whole, because the folder may hold
    anything and a run folder, which keeps these files, gets passed on.
    """
    if path.suffix != ".py":
        return Source(path.name, {path.name: path.read_bytes()}, str(path), shared_as(path))
    root = path.parent
    files: dict[str, bytes] = {}
    mode = 0o666
    waiting = [path, *(file for file in extra if file.is_relative_to(root))]
    while waiting:
        file = waiting.pop()
        name = file.relative_to(root).as_posix()
        if name not in files:
            files[name] = file.read_bytes()
            mode &= shared_as(file)
            if file.suffix == ".py":
                waiting += _imported_files(root, name, files[name])
    return Source(path.name, files, mode=mode)


def shared_as(path: Path) -> int:
    """The widest permissions that give no one a copy of the file who may not read the file."""
    readers = path.stat().st_mode & 0o044
    return 0o600 | readers | readers >> 1


def exported_weights(graph: Path) -> Path | None:
    """The last `name-0000.params` that was exported along with `name-symbol.json`."""
    stem = glob.escape(graph.name.removesuffix("-symbol.json"))
    return max(graph.parent.glob(f"{stem}-[0-9][0-9][0-9][0-9].params"), default=None)


def _imported_files(root: Path, name: str, code: bytes) -> Iterator[Path]:
    for module in _imported_modules(name.split("/")[:-1], code):
        for length in range(1, len(module) + 1):
            stem = root.joinpath(*module[:length])
            candidates = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")
            yield from filter(Path.is_file, candidates)


def _imported_modules(package: list[str], code: bytes) -> Iterator[list[str]]:
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError):
        return  # The worker reports it, and only this model's cases fail.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            module = base + (node.module.split(".") if node.module else [])
            yield from ([*module, alias.name] for alias in node.names)
