"""The process runtime: a worker is a child process, in an environment in the user's cache."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, make_once
from orchestrator.node.environments import ENVIRONMENTS, LINK_LIBRARIES, Environment
from orchestrator.node.environments.integrity import damage
from orchestrator.node.fabric import verbs_checks
from orchestrator.node.locks import Owner
from orchestrator.node.own_python import own_python
from orchestrator.node.relay import Say, relay
from orchestrator.node.runtime import SIGNALLED, STDERR, STDOUT, WORKER, Exit, Launch
from orchestrator.records.hardware import Node
from orchestrator.records.health import Level, RuntimeHealth
from orchestrator.records.run import Software

# Nothing else is passed on: a stray MXNET_* or OMP_* would change a figure without a record.
_INHERITED = ("PATH", "HOME", "USER", "LD_LIBRARY_PATH")
_CHUNK = 1 << 16
# For a killed trial to give its memory back.
_STOP_SECONDS = 60


def baked(environment: Environment) -> Path | None:
    """Where the node image has the environment, if this is that image and it has."""
    home = os.environ.get("ORCHESTRATE_BAKED")
    return folder if home and (folder := Path(home, environment.folder_name)).is_dir() else None


def _kernel_kills() -> str:
    """How often the kernel has killed a process for want of memory."""
    return Path("/proc/vmstat").read_text().partition("oom_kill ")[2].partition("\n")[0]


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
        say(f"Installing {environment.name} (once; about {environment.size} to download).")
        # uv links files from its own cache, so an edit to an earlier copy may have reached that.
        for options in ([], ["--no-cache"]):
            _run_installer(environment, folder, options, say)
            if is_whole(folder):
                return
            shutil.rmtree(folder)
        raise OrchestrateError(
            f"{environment.name} is damaged as soon as it is installed: {problem}. "
            f"Check the disk of {home.parent}, or set ORCHESTRATE_CACHE."
        )

    return make_once(home, is_whole, make, say)


def _run_installer(environment: Environment, folder: Path, options: list[str], say: Say) -> None:
    versions = f">={environment.pythons[0]},<={environment.pythons[-1]}.99"
    uv, python = find_uv_bin(), str(folder / "bin" / "python")
    for command in (
        [uv, "venv", "--quiet", "--no-project", "--python", versions, str(folder)],
        [
            *(uv, "pip", "install", "--python", python, "--no-deps", "--require-hashes", *options),
            *("--only-binary", ":all:", "--compile-bytecode", "-r", str(environment.lock)),
        ],
        [python, "-I", str(LINK_LIBRARIES)],
    ):
        if failure := relay(command, folder.parent, say):
            raise OrchestrateError(
                f"Could not install {environment.name}:\n{failure}\nIt needs Python "
                f"{' or '.join(environment.pythons)}, installed or for uv to download, and a "
                "package index. For a mirror set UV_DEFAULT_INDEX; for a private CA, SSL_CERT_FILE."
            )


class ProcessRuntime:
    root = ""
    image: str | None = None

    @staticmethod
    def probe(node: Node, thorough: bool) -> RuntimeHealth:
        """A run checks only the environments that it uses, as it prepares them."""
        built_in = [name for name, environment in ENVIRONMENTS.items() if baked(environment)]
        checks: list[tuple[Level, str, str]] = []
        if built_in:
            checks.append(("ok", "runtime", f"this node's image has {', '.join(built_in)}"))
        for name, environment in ENVIRONMENTS.items() if thorough else ():
            folder = installed_at(environment)
            if folder.is_dir() and (problem := damage(environment, folder)):
                text = f"{name} is damaged: {problem}. The next run that needs it reinstalls it"
                checks.append(("stop", "cache", text))
        checks += verbs_checks(node) if thorough else ()
        return RuntimeHealth(baked=built_in, folders=[str(cache_folder())], checks=checks)

    def __init__(self, software: Software, owner: Owner, say: Say) -> None:
        self._scratch, self._libraries = owner.folder, []
        if software.python:
            self._python, self.identity = own_python(software.python, _inherited())
            return
        environment = ENVIRONMENTS[software.base]
        folder = baked(environment) or install(environment, say)
        self._python, self._libraries = folder / "bin" / "python", [str(folder / "native")]
        self.identity = f"{environment.name}@sha256:{environment.digest}"

    def python_version(self) -> str:
        if not self._libraries:  # the job's own, whose identity begins `Python 3.11.7`
            return self.identity.split()[1].rpartition(".")[0]
        return next(self._python.parents[1].glob("lib/python3*")).name.removeprefix("python")

    def start(self, launch: Launch) -> "ProcessWorker":
        env = _inherited() | {
            "LANG": "C.UTF-8",
            "CUDA_VISIBLE_DEVICES": ",".join(launch.allocation.gpus),
            **launch.env,
        }
        libraries = [*self._libraries, env.get("LD_LIBRARY_PATH")]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, libraries))
        return ProcessWorker([str(self._python), str(WORKER)], env, self._scratch)


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


class ProcessWorker:
    def __init__(self, command: list[str], env: dict[str, str], scratch: Path) -> None:
        self._kills_before = _kernel_kills()
        self._child = subprocess.Popen(
            command,
            cwd=scratch,
            env={"TMPDIR": str(scratch), **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._child.stdout and self._child.stderr  # noqa: PT018
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._child.stdout, selectors.EVENT_READ, STDOUT)
        self._selector.register(self._child.stderr, selectors.EVENT_READ, STDERR)

    def send(self, request: bytes) -> None:
        assert self._child.stdin
        self._kills_before = _kernel_kills()
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(request)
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
        if code is None:
            return None
        code = SIGNALLED - code if code < 0 else code
        killed = code == SIGNALLED + signal.SIGKILL
        return Exit(code, killed and _kernel_kills() != self._kills_before)

    def close(self) -> None:
        self._child.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_STOP_SECONDS)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._selector.close()
        with contextlib.suppress(BrokenPipeError), self._child:
            pass  # leaving closes the pipes and waits
