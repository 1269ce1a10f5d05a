import os

import pytest

from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import installed_at
from support.commands import ROOT

SHARED = ROOT.parent / "shared"


def need(present, what):
    """Skips for a user who lacks something. CI has everything, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def shared(name):
    """A file or folder of other people's data, which is kept beside the project."""
    need((SHARED / name).exists(), f"../shared/{name}")
    return SHARED / name


def need_index():
    need(os.environ.get("CI"), "a package index; set CI=1 to use it")


def has_torch():
    """It is 5.5 GB, so a user's test run uses it only if a job has installed it already."""
    return bool(os.environ.get("CI")) or installed_at(ENVIRONMENTS["torch"]).exists()
