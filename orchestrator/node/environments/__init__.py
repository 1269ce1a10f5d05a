"""The pinned environments. Each is one hashed requirements file, shared by both runtimes."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FOLDER = Path(__file__).parent
LINK_LIBRARIES = FOLDER / "link_libraries.py"
# The layer over the torch environment that Hugging Face models get.
TRANSFORMERS_LOCK = FOLDER / "transformers.txt"


@dataclass(frozen=True)
class Environment:
    name: str
    pythons: tuple[str, ...]
    size: str
    # An exact release. Its id is part of an image's identity, so a re-issued tag is noticed.
    base: str = "python:3.11.14-slim-bookworm"

    @property
    def lock(self) -> Path:
        return FOLDER / f"{self.name}.txt"

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.digest[:12]}"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.lock.read_bytes() + LINK_LIBRARIES.read_bytes()).hexdigest()


ENVIRONMENTS = {
    environment.name: environment
    for environment in (
        # MXNet 1.9.1 needs NumPy 1.23, which has no wheels beyond Python 3.11.
        Environment("mxnet-cpu", ("3.10", "3.11"), "80 MB"),
        Environment("mxnet-cuda", ("3.10", "3.11"), "2.3 GB"),
        # Its base is not slim, because torch.compile needs a C++ compiler.
        Environment("torch", ("3.11", "3.12", "3.13"), "3 GB", "python:3.11.14-bookworm"),
    )
}


# Ray and this package's dependencies, for the node image.
DRIVER = Environment("node", ("3.11",), "250 MB")
