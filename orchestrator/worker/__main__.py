"""Runs the worker from its folder, wherever that is: `python path/to/worker REQUEST`.

A REQUEST of `-` is read from standard input, and a second argument overrides keys of it. With no
request, it is the parent of those that come on standard input.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

PACKAGE = "_orchestrate_worker"


def _import_package() -> None:
    """Under a name of its own, so that the worker's modules never hide a user's."""
    folder = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)


if __name__ == "__main__":
    _import_package()
    if sys.argv[1:]:
        request = sys.stdin.read() if sys.argv[1] == "-" else sys.argv[1]
        importlib.import_module(f"{PACKAGE}.main").trial(request, *sys.argv[2:3])
    else:
        importlib.import_module(f"{PACKAGE}.parent").serve()
