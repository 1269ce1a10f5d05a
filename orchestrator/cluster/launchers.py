"""Launchers. Each yields the address of a Ray head, and sets the variables that reach it."""

import contextlib
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.errors import InputError, OrchestrateError
from orchestrator.node.cache import cache_folder
from orchestrator.shipped import PACKAGE

log = logging.getLogger(__name__)

Launcher = contextlib.AbstractContextManager[str]
STOP_SECONDS = 30
DEFAULT_PORT = 6379
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder and start its workers through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# An idle Ray holds up a CPU trial's threads. These halve that, and one node needs none of it.
_QUIET = {
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_ray_event": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_raylet_report_resources_period_milliseconds": "2000",
    "RAY_gcs_pull_resource_loads_period_milliseconds": "60000",
    "RAY_io_context_monitor_probe_interval_ms": "30000",
    "RAY_kill_idle_workers_interval_ms": "5000",
    "RAY_local_fs_monitor_interval_ms": "10000",
    "RAY_raylet_check_gc_period_milliseconds": "10000",
}


def private_settings(home: Path) -> dict[str, str]:
    """The variables for a Ray on loopback, behind a fresh token, with this folder as its HOME.

    By default Ray listens on every interface, and asks the cloud metadata address what it runs
    on unless its HOME holds a bootstrap file.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return _ALWAYS | {
        "HOME": str(home),
        "ORCHESTRATE_HOME": str(Path.home()),
        "ORCHESTRATE_CACHE": str(cache_folder()),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or secrets.token_hex(32),
        # Ray would kill the actor for memory that a trial uses.
        "RAY_memory_monitor_refresh_ms": "0",
        # It would lower the actor's priority, and trials would inherit that.
        "RAY_worker_niceness": "0",
    }


@contextlib.contextmanager
def embedded(gpus: int, cpus: int = 1) -> Iterator[str]:
    """A private Ray of this run's own, on loopback."""
    # Not under TMPDIR, which may be too long for the sockets that Ray puts there.
    home = tempfile.mkdtemp(prefix="orchestrate-", dir="/tmp")
    with contextlib.ExitStack() as stack:
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        stack.enter_context(_environment(private_settings(Path(home)) | _QUIET))
        errors = stack.enter_context(tempfile.TemporaryFile("w+", errors="replace", dir=home))
        log.debug("Starting a private Ray.")
        head = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.head", home, str(gpus), str(cpus)],
            cwd=PACKAGE.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            # Ctrl-C and a closing terminal reach only the driver, which has trials to stop first.
            start_new_session=True,
        )
        stack.enter_context(head)
        stack.callback(_stop, head)
        assert head.stdout
        if not (address := head.stdout.readline().strip()):
            errors.seek(0)
            cause = errors.read().strip().rpartition("\n")[2]
            raise OrchestrateError(f"Ray could not start: {cause[:400]}")
        yield address


def _stop(head: "subprocess.Popen[str]") -> None:
    log.debug("Stopping the private Ray.")
    assert head.stdin
    head.stdin.close()
    with contextlib.suppress(subprocess.TimeoutExpired):
        head.wait(STOP_SECONDS)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(head.pid, signal.SIGKILL)


@contextlib.contextmanager
def existing(address: str) -> Iterator[str]:
    """A cluster that somebody else has started."""
    with _environment(_ALWAYS):
        yield _reachable(address)


def _reachable(address: str) -> str:
    """Ray retries a wrong address for minutes."""
    if address == "auto":
        return address
    remedy = (
        f"Give the head's HOST:PORT as `ray start --head` prints it, such as head:{DEFAULT_PORT}."
    )
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        host = None
    if not host or "/" in address:
        raise InputError(f"--address {address} is not a Ray head's address. {remedy}")
    try:
        socket.create_connection((host, port), timeout=5).close()
    except (OSError, UnicodeError) as error:
        raise OrchestrateError(f"Nothing answers at {address} ({error}). {remedy}") from None
    return address if parts.port else f"{address}:{port}"


@contextlib.contextmanager
def _environment(settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
