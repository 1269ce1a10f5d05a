"""Installs a pinned environment into the user's cache."""

import os
import shutil
import sys
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, make_once
from orchestrator.node.environments import LINK_LIBRARIES, Environment
from orchestrator.node.environments.integrity import damage
from orchestrator.node.portable_python import (
    OWN_VERSION,
    PortablePython,
    find_python,
    library_path,
    version_for,
)
from orchestrator.node.relay import Say, relay
from orchestrator.node.supplies import is_offline, online_or_supplied
from orchestrator.node.wheels import Wheels, only_from


def installed_at(environment: Environment) -> Path:
    return cache_folder() / "environments" / environment.folder_name


def install(environment: Environment, say: Say) -> Path:
    """Returns the environment's folder. One that has been damaged is installed again."""
    home = installed_at(environment)
    problem = None

    def is_whole(folder: Path) -> bool:
        nonlocal problem
        problem = damage(environment, folder)
        return problem is None

    def make(folder: Path) -> None:
        if problem:
            say(f"{environment.name} is damaged: {problem}.")
        size = "" if is_offline() else f"; about {environment.size} to download"
        say(f"Installing {environment.name} (once{size}).")
        # uv links files from its own cache, so an edit to an earlier copy may have reached that.
        for options in ([], ["--no-cache"]):
            _install(environment, folder, options, say)
            if is_whole(folder):
                return
            shutil.rmtree(folder)
        raise OrchestrateError(
            f"{environment.name} is damaged as soon as it is installed: {problem}. "
            f"Check the disk of {home.parent}, or set ORCHESTRATE_CACHE."
        )

    return make_once(home, is_whole, make, say)


def _install(environment: Environment, folder: Path, options: list[str], say: Say) -> None:
    version = version_for(environment)

    def online() -> None:
        # On a host that we brought a Python to, all environments get that one.
        is_brought = version == OWN_VERSION and library_path(Path(sys.executable))
        any_version = f">={environment.pythons[0]},<={environment.pythons[-1]}.99"
        python = sys.executable if is_brought else any_version
        _run_uv(environment, folder, python, options, say)

    def from_wheels(wheels: Path) -> None:
        python = str(_python(version))
        _run_uv(environment, folder, python, [*options, *only_from(wheels)], say)

    online_or_supplied(Wheels.of(environment, version), online, from_wheels)


def _python(version: str) -> Path:
    if version == OWN_VERSION:
        return Path(sys.executable)
    return online_or_supplied(
        PortablePython(version), lambda: find_python(version), lambda copy: copy / "bin" / "python"
    )


def _run_uv(
    environment: Environment, folder: Path, base: str, options: list[str], say: Say
) -> None:
    uv, python = find_uv_bin(), str(folder / "bin" / "python")
    libraries = library_path(Path(base)) if os.path.isabs(base) else []  # noqa: PTH117
    env = {"LD_LIBRARY_PATH": ":".join(libraries)} if libraries else {}
    for command in (
        [uv, "venv", "--quiet", "--no-project", "--clear", "--python", base, str(folder)],
        [
            *(uv, "pip", "install", "--python", python, "--no-deps", "--require-hashes", *options),
            *("--only-binary", ":all:", "--compile-bytecode", "-r", str(environment.lock)),
        ],
        [python, "-I", str(LINK_LIBRARIES)],
    ):
        if failure := relay(command, folder.parent, say, env):
            raise OrchestrateError(
                f"Could not install {environment.name}:\n{failure}\nIt needs Python "
                f"{' or '.join(environment.pythons)}, installed or for uv to download, and a "
                "package index. For a mirror set UV_DEFAULT_INDEX; for a private CA, "
                "SSL_CERT_FILE. With no internet, use orchestrate bundle."
            )
