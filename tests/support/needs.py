import os

import pytest


def need(present, what):
    """Skips for a user who lacks something. CI has everything, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_index():
    need(os.environ.get("CI"), "a package index; set CI=1 to use it")
