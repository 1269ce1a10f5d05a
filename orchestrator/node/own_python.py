"""A job's `python`: an interpreter that the node already has."""

import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from orchestrator.errors import OrchestrateError

_DESCRIBE = (
    "import importlib.metadata as m, sys; print(sys.version.split()[0]);"
    "print(sorted({(str(d.metadata['Name']), str(d.version)) for d in m.distributions()}))"
)
_SECONDS = 120


def own_python(name: str, env: dict[str, str]) -> tuple[Path, str]:
    """Its path, and an identity that is equal wherever it has the same packages."""
    path = shutil.which(os.path.expanduser(name))  # noqa: PTH111 (Path's raises for ~nobody)
    if path is None:
        raise OrchestrateError(
            f"python: {name} is not a program on this node. Give the full path of an interpreter "
            "that each node has, or use requirements instead."
        )
    done = subprocess.run(
        [path, "-c", _DESCRIBE], capture_output=True, text=True, env=env, cwd="/", timeout=_SECONDS
    )
    if done.returncode or len(done.stdout.splitlines()) != 2:
        raise OrchestrateError(f"python: {name} is not a Python 3.8 or newer. Name one that is.")
    version, digest = done.stdout.split()[0], hashlib.sha256(done.stdout.encode()).hexdigest()
    return Path(path).absolute(), f"Python {version} (packages sha256:{digest})"
