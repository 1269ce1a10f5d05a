"""The pinned environments. Each is one hashed requirements file, shared by both runtimes."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.errors import OrchestrateError

FOLDER = Path(__file__).parent
LINK_LIBRARIES = FOLDER / "link_libraries.py"
# Packages that our own workloads add to a torch environment, each with its lock.
PINNED_LAYERS = {name: FOLDER / f"{name}.txt" for name in ("transformers", "torchao")}
# What the load client needs, in any Python.
CLIENT_LOCK = FOLDER / "client.txt"
# The minor version of the oldest C library that the pinned environments run on.
OLDEST_GLIBC = 28


def chosen_base(default: str) -> str:
    return os.environ.get("ORCHESTRATE_BASE_IMAGE") or default


def version_command(module: str = "sys") -> str:
    """A shell's line that prints the version of an image's Python, if that has the module."""
    return f"python3 -c 'import {module}, sys; print(\"%d.%d\" % sys.version_info[:2])'"


@dataclass(frozen=True)
class Environment:
    name: str
    pythons: tuple[str, ...]
    size: str
    # An exact release. Its id is part of an image's identity, so a re-issued tag is noticed.
    base: str = "python:3.11.14-slim-bookworm"
    # Of its lock, unless that is its own. A lock has the hashes of the wheels for x86 and for Arm.
    lock_name: str | None = None

    @property
    def lock(self) -> Path:
        return FOLDER / f"{self.lock_name or self.name}.txt"

    @property
    def glibc(self) -> int:
        return 35 if self.name.startswith("vllm") else OLDEST_GLIBC

    @property
    def spans_nodes(self) -> bool:
        """Whether its NCCL may reach other nodes."""
        return self.name.startswith("torch")

    @property
    def folder_name(self) -> str:
        return f"{self.name}-{self.digest[:12]}"

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.lock.read_bytes() + LINK_LIBRARIES.read_bytes()).hexdigest()

    def check_base(self, python: str, remedy: str) -> None:
        if python not in self.pythons:
            raise OrchestrateError(
                f"The base has Python {python}, and {self.name} needs "
                f"{' or '.join(self.pythons)}. {remedy}"
            )


_TORCH_PYTHONS = ("3.11", "3.12", "3.13")
# It is not slim, because torch.compile needs a C++ compiler.
_TORCH_BASE = "python:3.11.14-bookworm"

ENVIRONMENTS = {
    environment.name: environment
    for environment in (
        # MXNet 1.9.1 needs NumPy 1.23, which has no wheels beyond Python 3.11.
        Environment("mxnet-cpu", ("3.10", "3.11"), "80 MB"),
        Environment("mxnet-cuda", ("3.10", "3.11"), "2.3 GB"),
        Environment("torch", _TORCH_PYTHONS, "3 GB", _TORCH_BASE),
        Environment("torch-cu12", _TORCH_PYTHONS, "4 GB", _TORCH_BASE),
        Environment("torch-arm64", _TORCH_PYTHONS, "3 GB", _TORCH_BASE, lock_name="torch"),
        # vLLM compiles kernels as it starts. Its other packages differ between Pythons.
        Environment("vllm", ("3.11",), "5 GB", _TORCH_BASE),
        Environment("vllm-cu12", ("3.11",), "5 GB", _TORCH_BASE),
        Environment("vllm-arm64", ("3.11",), "5 GB", _TORCH_BASE, lock_name="vllm"),
    )
}


# Ray and this package's dependencies, for the node image.
DRIVER = Environment("node", ("3.11",), "250 MB")
