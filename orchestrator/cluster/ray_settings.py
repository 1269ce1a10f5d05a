"""The variables that keep a Ray of ours private and quiet."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from orchestrator.node.cache import cache_folder

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Under `uv run`, Ray would upload the working folder and start its workers through uv.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# An idle Ray holds up a CPU trial's threads. These halve that, and a run needs none of it.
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


def cluster_settings(token: str) -> dict[str, str]:
    """For the driver and for every node."""
    return {
        **ALWAYS,
        **_QUIET,
        # A node keeps to loopback unless it is given an address, and probes no route to find one.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        # Ray would kill the actor for memory that a trial uses.
        "RAY_memory_monitor_refresh_ms": "0",
        # It would lower the actor's priority, and trials would inherit that.
        "RAY_worker_niceness": "0",
    }


def home_settings(home: Path) -> dict[str, str]:
    """Ray asks the cloud metadata address what it runs on, unless its HOME has a bootstrap file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "ORCHESTRATE_HOME": str(Path.home()),
        "ORCHESTRATE_CACHE": str(cache_folder()),
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local")),
    }


@contextlib.contextmanager
def applied(settings: Mapping[str, str]) -> Iterator[None]:
    """Sets them in this process, and puts the old values back."""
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
