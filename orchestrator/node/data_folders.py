"""Hashes a folder of real data, so that trials on different data are never pooled."""

import hashlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

# Of a larger data set, every name and size is hashed, but only an even sample of the content.
MAX_FILES_READ, MAX_BYTES_READ = 20_000, 2**30
# What worker/datasets.py reads, and how deep it looks.
_DATA_FILE = re.compile(
    r".*(idx\d-ubyte(\.gz)?|\.(jpe?g|png|bmp|webp|tiff?|gif|p[pg]m))", re.IGNORECASE
)
_MAX_DEPTH = 6
# A server's line may name one of these.
MODEL_FILES = (".gguf", ".safetensors", ".bin", ".onnx", ".pt", ".engine")


class DataFolder:
    def __init__(
        self, path: Path, names: re.Pattern[str] = _DATA_FILE, depth: int = _MAX_DEPTH
    ) -> None:
        self._path, self._names, self._depth = path, names, depth
        self._state: tuple[dict[str, object], str | None] = ({str(path): None}, None)

    def digest(self) -> str | None:
        """None if the folder has no data. It is hashed again only if something has been touched."""
        watched, digest = self._state
        if any(_stamp(path) != stamp for path, stamp in watched.items()):
            folders = [str(self._path)]
            files = sorted(_data_files(str(self._path), folders, self._names, self._depth))
            if self._path.suffix in MODEL_FILES and self._path.is_file():
                files = folders
            elif not files and (self._path / "config.json").is_file():  # a model's folder
                files = sorted(str(f) for f in self._path.iterdir() if f.suffix in MODEL_FILES)
            names = [*folders, *files[:: _stride(files, MAX_FILES_READ)]]
            watched = {path: _stamp(path) for path in names}
            digest = self._hash(files) if files else None
            self._state = watched, digest
        return digest

    def _hash(self, files: list[str]) -> str:
        digest, stride = hashlib.sha256(), _stride(files, MAX_FILES_READ)
        sizes = [(_stamp(path) or (0,))[0] for path in files]
        is_small = sum(sizes[::stride]) <= MAX_BYTES_READ
        each = -1 if is_small else MAX_BYTES_READ // len(files[::stride])
        for index, (path, size) in enumerate(zip(files, sizes, strict=True)):
            digest.update(os.fsencode(f"{path.removeprefix(str(self._path))}\0{size}\0"))
            if index % stride == 0 and os.access(path, os.R_OK):
                with open(path, "rb") as file:  # noqa: PTH123 (there may be millions)
                    digest.update(file.read(each))
        return digest.hexdigest()


def _stride(files: list[str], most: int) -> int:
    return max(1, math.ceil(len(files) / most))


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return status.st_size, status.st_ctime_ns


def _data_files(
    folder: str, folders: list[str], names: re.Pattern[str], depth: int
) -> Iterator[str]:
    """Adds each folder that it enters to `folders`."""
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError:  # the worker says what is wrong
        return
    for entry in entries:
        if entry.is_dir() and depth:
            folders.append(entry.path)
            yield from _data_files(entry.path, folders, names, depth - 1)
        elif entry.is_file() and names.fullmatch(entry.name):
            yield entry.path
