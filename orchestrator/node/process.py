"""The process runtime: a worker is a child process, in an environment in the user's cache."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import Say, cache_folder, make_once
from orchestrator.node.environments import LINK_LIBRARIES, Environment
from orchestrator.node.runtime import STDERR, STDOUT, WORKER, Exit, Launch
from orchestrator.records.trial import RuntimeName

# Nothing else is passed on: a stray MXNET_* or OMP_* would change a figure without a record.
_INHERITED = ("PATH", "HOME", "USER", "LD_LIBRARY_PATH")
_CHUNK = 1 << 16


def install(environment: Environment, say: Say) -> Path:
    def make(folder: Path) -> None:
        say(f"Installing {environment.name} (once; about {environment.size} to download).")
        uv, python = find_uv_bin(), str(folder / "bin" / "python")
        for command in (
            [uv, "venv", "--quiet", "--no-project", "--python", environment.python, str(folder)],
            [
                *(uv, "pip", "install", "--python", python, "--no-deps", "--require-hashes"),
                *("--only-binary", ":all:", "--compile-bytecode", "-r", str(environment.lock)),
            ],
            [python, "-I", str(LINK_LIBRARIES)],
        ):
            if failure := _run(command, folder.parent, say):
                raise OrchestrateError(
                    f"Could not install {environment.name}:\n{failure}\nIt needs Python "
                    f"{environment.python}, installed or for uv to download, and a package index. "
                    "For a mirror set UV_DEFAULT_INDEX; for a private CA, SSL_CERT_FILE."
                )

    folder = cache_folder() / "environments" / f"{environment.name}-{environment.digest[:12]}"
    return make_once(folder, "bin/python", make, say)


def _run(command: list[str], folder: Path, say: Say) -> str | None:
    """Relays uv's progress. Returns the end of the output if the command fails."""
    lines = []
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "NO_COLOR": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        for line in child.stdout or ():
            lines.append(line.rstrip())
            if line.lstrip().startswith(("Download", "Installed")):
                say(f"  {line.strip()}")
    return "\n".join(lines[-8:]) or f"exit code {child.returncode}" if child.returncode else None


class ProcessRuntime:
    name: RuntimeName = "process"

    def __init__(self, environment: Environment, say: Say) -> None:
        self.identity = f"{environment.name}@sha256:{environment.digest}"
        self._folder = install(environment, say)

    def start(self, launch: Launch) -> "ProcessWorker":
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"LANG": "C.UTF-8", "CUDA_VISIBLE_DEVICES": ",".join(launch.seat.gpus), **launch.env}
        libraries = [str(self._folder / "native"), env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        return ProcessWorker(
            [str(self._folder / "bin" / "python"), str(WORKER)], env, launch.request
        )


class ProcessWorker:
    def __init__(self, command: list[str], env: dict[str, str], request: str) -> None:
        self._scratch = tempfile.mkdtemp(prefix="orchestrate-trial-")
        self._child = subprocess.Popen(
            command,
            cwd=self._scratch,
            env={"TMPDIR": self._scratch, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._child.stdin and self._child.stdout and self._child.stderr  # noqa: PT018
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._child.stdout, selectors.EVENT_READ, STDOUT)
        self._selector.register(self._child.stderr, selectors.EVENT_READ, STDERR)
        with contextlib.suppress(BrokenPipeError):  # its exit code and log will tell why
            self._child.stdin.write(request.encode() + b"\n")
            self._child.stdin.flush()

    def read(self, timeout: float) -> list[tuple[int, bytes]]:
        chunks = []
        for key, _ in self._selector.select(timeout):
            if chunk := os.read(key.fd, _CHUNK):
                chunks.append((key.data, chunk))
            else:
                self._selector.unregister(key.fd)
        return chunks

    def exit(self) -> Exit | None:
        code = self._child.poll()
        return None if code is None else Exit(code)

    def close(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._selector.close()
        with contextlib.suppress(BrokenPipeError), self._child:
            pass  # leaving closes the pipes and waits
        shutil.rmtree(self._scratch, ignore_errors=True)
