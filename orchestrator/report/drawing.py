"""Turns Vega-Lite charts into SVG, in a process of its own.

The renderer's JavaScript engine reserves 64 GiB of address space. Under a smaller `ulimit -v`, as
batch systems set, it aborts its process, which must not be the one that has the run's results.
"""

import json
import resource
import subprocess
import sys
from typing import Any

from orchestrator.shipped import PACKAGE


def to_svg(charts: list[dict[str, Any]]) -> list[str] | None:
    """None if the renderer cannot run."""
    if not charts:
        return []
    # Not from the working folder, which may be a run's and would be first on the module path.
    command = [sys.executable, "-m", __name__]
    try:
        done = subprocess.run(
            command,
            input=json.dumps(charts).encode(),
            capture_output=True,
            check=True,
            cwd=PACKAGE.parent,
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    return list(json.loads(done.stdout))


def _serve() -> None:
    """Text in the data is escaped by the renderer, and nothing may be fetched."""
    import vl_convert

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    charts = json.load(sys.stdin)
    json.dump(
        [vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]) for chart in charts], sys.stdout
    )


if __name__ == "__main__":
    _serve()
