"""Connects to this machine's Docker engine, and finds how it hands out GPUs."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import docker
import yaml

from orchestrator.errors import OrchestrateError
from orchestrator.records.health import Problem

NO_TOOLKIT = Problem(
    cause="Docker has no NVIDIA runtime or CDI devices",
    remedy="install the NVIDIA Container Toolkit, run `nvidia-ctk runtime configure` and restart "
    "Docker",
)
NO_HOST_NETWORK = Problem(
    cause="rootless Docker cannot give a container the host's network, which trials across "
    "nodes need",
    remedy="use --runtime process or apptainer",
)
OUTSIDE_SLURM = "a Docker container would be outside the Slurm job's limits"
CDI_KIND = "nvidia.com/gpu"
# What the SDK raises: its own errors, and those of requests, which are OSErrors.
FAILURES = (docker.errors.DockerException, OSError)


class DockerUnusableError(OrchestrateError):
    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.problem = Problem(cause=cause, remedy=remedy)

    def __str__(self) -> str:
        return str(self.problem)


@contextlib.contextmanager
def connect() -> Iterator[Any]:
    """Yields the SDK's low-level client. Failures of the engine become one-line errors."""
    try:
        # With a version given, nothing is dialled before we know where the engine is.
        with contextlib.closing(docker.from_env(version="1.41")) as probe:
            is_local = probe.api.base_url == "http+docker://localhost"
        if is_local:
            with contextlib.closing(docker.from_env(timeout=120)) as client:
                is_local = client.api.info().get("OperatingSystem") != "Docker Desktop"
                if is_local:
                    yield client.api
    except FAILURES as error:
        raise DockerUnusableError(*_explain(error)) from error
    if not is_local:
        raise DockerUnusableError(
            "the Docker engine is on another machine or in a VM, whose hardware is not this node's",
            "unset DOCKER_HOST, or run `docker context use default`",
        )


def _explain(error: Exception) -> tuple[str, str]:
    """The cause and the remedy. The SDK wraps what went wrong in text."""
    if isinstance(error, docker.errors.APIError):
        return f"Docker refused: {error.explanation}", "see what `docker info` says"
    if "PermissionError" in str(error):
        return "you may not use Docker's socket", "join the docker group and log in again"
    if "FileNotFoundError" in str(error) or "ConnectionRefusedError" in str(error):
        return "no Docker engine answers", "install or start Docker"
    return f"Docker failed ({error})", "see what `docker info` says"


def gpu_driver(info: dict[str, Any], uuids: list[str]) -> str | None:
    """`cdi` or `nvidia`, as a device request names them."""
    if uuids and _cdi_devices(info) >= set(uuids):
        return "cdi"
    if "nvidia" in (info.get("Runtimes") or ()) or shutil.which("nvidia-container-runtime-hook"):
        return "nvidia"
    return None


def _cdi_devices(info: dict[str, Any]) -> set[str]:
    """Those in the toolkit's specs. Kubernetes' device plugin writes specs of another kind."""
    names = set()
    for folder in info.get("CDISpecDirs") or ():
        for path in (*Path(folder).glob("*.yaml"), *Path(folder).glob("*.json")):
            with contextlib.suppress(OSError, yaml.YAMLError, LookupError, TypeError):
                spec = yaml.safe_load(path.read_bytes())
                if spec["kind"] == CDI_KIND:
                    names |= {device["name"] for device in spec["devices"]}
    return names


def is_rootless(info: dict[str, Any]) -> bool:
    return any("rootless" in option for option in info.get("SecurityOptions") or ())
