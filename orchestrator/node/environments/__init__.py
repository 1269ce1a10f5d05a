"""The pinned environments. Each is one hashed requirements file, shared by both runtimes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FOLDER = Path(__file__).parent
LINK_LIBRARIES = FOLDER / "link_libraries.py"


@dataclass(frozen=True)
class Environment:
    name: str
    pythons: tuple[str, ...]
    size: str

    @property
    def lock(self) -> Path:
        return FOLDER / f"{self.name}.txt"

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.digest[:12]}"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.lock.read_bytes() + LINK_LIBRARIES.read_bytes()).hexdigest()


# MXNet 1.9.1 needs NumPy 1.23, which has no wheels beyond Python 3.11.
ENVIRONMENTS = {
    environment.name: environment
    for environment in (
        Environment("mxnet-cpu", ("3.10", "3.11"), "80 MB"),
        Environment("mxnet-cuda", ("3.10", "3.11"), "2.3 GB"),
    )
}


# Ray and this package's dependencies, for the node image.
DRIVER = Environment("node", ("3.11",), "250 MB")
