"""Measures how fast GPUs really train and serve models. See docs/python.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.errors import InputError, OrchestrateError
from orchestrator.version import __version__

if TYPE_CHECKING:
    from orchestrator.api.bundle import bundle as bundle
    from orchestrator.api.plan import plan as plan
    from orchestrator.api.reports import compare as compare
    from orchestrator.api.reports import load_report as load_report
    from orchestrator.api.reports import render as render
    from orchestrator.api.resume import resume as resume
    from orchestrator.api.retest import retest as retest
    from orchestrator.api.submit import submit as submit
    from orchestrator.records.progress import Watcher as Watcher
    from orchestrator.spec.load import load_job as load_job

# Imported on first use, so that `--help` and bad input do not wait for SciPy or Ray.
_HOMES = {
    "load_job": "spec.load",
    "plan": "api.plan",
    "submit": "api.submit",
    "resume": "api.resume",
    "retest": "api.retest",
    "bundle": "api.bundle",
    "load_report": "api.reports",
    "compare": "api.reports",
    "render": "api.reports",
    "Watcher": "records.progress",
}
__all__ = ["InputError", "OrchestrateError", "__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    return getattr(import_module(f"orchestrator.{_HOMES[name]}"), name)
