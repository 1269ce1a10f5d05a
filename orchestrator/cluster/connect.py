"""Starts a private Ray, or joins an existing one, and leaves the process as it was."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil

from orchestrator.cluster.janitor import janitor
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.node.cache import cache_folder

DEFAULT_PORT = 6379
_ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder and start its workers through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# An autoscaler, a dashboard with nothing in it and a relay of logs, for which `ray.init` has no
# switch. They would add two seconds to every run, and wake up beside its trials.
_UNUSED = ("start_monitor", "start_api_server", "start_log_monitor")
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
    """A private Ray of this run's own. Yields its address."""
    # Not under TMPDIR, which may be too long for the sockets that Ray puts there.
    with tempfile.TemporaryDirectory(
        prefix="orchestrate-", dir="/tmp", ignore_cleanup_errors=True
    ) as home:
        options = {
            "address": "local",
            "num_cpus": cpus,
            "num_gpus": gpus,
            "include_dashboard": False,
            "object_store_memory": 128 * 2**20,
            "_temp_dir": home,
        }
        before = set(psutil.Process().children(recursive=True))
        with _session(private_settings(Path(home)) | _QUIET, options) as address:
            started = set(psutil.Process().children(recursive=True)) - before
            with janitor(home, started):
                yield address


@contextlib.contextmanager
def existing(address: str) -> Iterator[str]:
    with _session(_ALWAYS, {"address": _reachable(address)}) as joined:
        yield joined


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


@contextlib.contextmanager
def _hang_ups_blocked() -> Iterator[None]:
    """Ray's processes inherit this, so they outlive a closed terminal until the run stops them."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextlib.contextmanager
def _session(settings: dict[str, str], options: dict[str, Any]) -> Iterator[str]:
    with _environment(settings):
        import ray
        from ray._private import node, ray_constants
        from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

        if ray.is_initialized():
            raise OrchestrateError("This process already uses Ray. Call ray.shutdown() first.")
        # Ray reads these two once, and the caller may have imported it or run a job before.
        on_loopback = os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0"
        ray_constants.ENABLE_RAY_CLUSTER = not on_loopback
        AuthenticationTokenLoader.instance().reset_cache()

        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            try:
                with (
                    _hang_ups_blocked(),
                    mock.patch.multiple(node.Node, **dict.fromkeys(_UNUSED, mock.DEFAULT)),
                ):
                    context = ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
            except Exception as error:
                raise OrchestrateError(_refusal(options["address"], error)) from error
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)
            yield str(context.address_info["gcs_address"])  # type: ignore[attr-defined]
        finally:
            ray.shutdown()


def _refusal(address: str, error: Exception) -> str:
    said = " ".join(str(error).split())[:400]
    if address == "local":
        return f"Ray could not start: {said}"
    if "auth" in f"{type(error).__name__} {said}".lower():
        return (
            f"The cluster at {address} wants its token. Set RAY_AUTH_TOKEN, or "
            "RAY_AUTH_TOKEN_PATH, to the one that its head was started with."
        )
    if "Version mismatch" in said:
        return f"{said} Install the cluster's Ray and Python versions on this machine."
    return f"Could not join the Ray cluster at {address}: {said}"
