"""The `apptainer exec` that isolates a trial as far as this machine lets it."""

import os
import shutil
import subprocess
from pathlib import Path

from orchestrator.errors import OrchestrateError
from orchestrator.records.health import Problem

NOT_INSTALLED = Problem(
    cause="apptainer is not on PATH", remedy="install it, or load its module first"
)
_ISOLATION = (
    *("--containall", "--cleanenv", "--no-eval", "--no-privs"),
    *("--no-mount", "home,cwd,hostfs", "--pwd", "/tmp"),
)
_PROBE_SECONDS = 600


def program() -> str | None:
    return shutil.which("apptainer")


def variables(inside: dict[str, str]) -> dict[str, str]:
    """For the command. The user's own APPTAINER_BIND or APPTAINERENV_* would change a trial."""
    kept = ("PATH", "HOME", "USER", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")
    outside = {name: os.environ[name] for name in (*kept, "APPTAINER_TMPDIR") if name in os.environ}
    return outside | {f"APPTAINERENV_{name}": value for name, value in inside.items()}


def mount(source: Path, target: str, is_writable: bool = False) -> list[str]:
    """Its fields are CSV, so a path may have any character."""
    fields = ["type=bind", f"src={source}", f"dst={target}", *([] if is_writable else ["ro"])]
    return ["--mount", ",".join('"' + field.replace('"', '""') + '"' for field in fields)]


class Exec:
    """Finds out with one image what works here. Raises if no container starts."""

    def __init__(self, image: Path) -> None:
        self._image = image
        self._start = [program() or "apptainer", "--quiet", "exec", *_ISOLATION]
        if self._failure([]):
            self._start.append("--userns")  # as root must say where it may not mount
            if failure := self._failure([]):
                raise OrchestrateError(
                    f"Apptainer cannot start a container: {failure} "
                    "It needs user namespaces or its setuid install."
                )

    def can(self, *options: str) -> bool:
        return not self._failure(list(options))

    def command(self, options: list[str], *words: str) -> list[str]:
        return [*self._start, *options, str(self._image), *words]

    def run(self, options: list[str], script: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run(
            self.command(options, "sh", "-c", script),
            env=variables({}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )

    def _failure(self, options: list[str]) -> str:
        done = self.run(options, ":")
        last = done.stderr.strip().rpartition("\n")[2]
        return (" ".join(last.split()) or f"exit code {done.returncode}") if done.returncode else ""
