"""Turns Vega-Lite charts into SVG, in a process of its own.

The renderer's JavaScript engine reserves 64 GiB of address space. Under a smaller `ulimit -v`, as
batch systems set, it aborts its process, which must not be the one that has the run's results.
"""

import contextlib
import json
import resource
import subprocess
import sys
from typing import Any

from orchestrator.shipped import PACKAGE


class Drawing:
    """It goes on while the caller does other work."""

    def __init__(self, charts: list[dict[str, Any]]) -> None:
        self._is_needed = bool(charts)
        self._renderer: subprocess.Popen[bytes] | None = None
        if not charts:
            return
        with contextlib.suppress(OSError):
            self._renderer = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Not the working folder, which may be a run's and would be first on the path.
                cwd=PACKAGE.parent,
            )
            assert self._renderer.stdin
            self._renderer.stdin.write(json.dumps(charts).encode() + b"\n")
            self._renderer.stdin.flush()

    def svgs(self) -> list[str] | None:
        """None if the renderer cannot run."""
        if not self._renderer:
            return None if self._is_needed else []
        drawn, _ = self._renderer.communicate()
        return None if self._renderer.returncode else list(json.loads(drawn))


def _serve() -> None:
    """Text in the data is escaped by the renderer, and nothing may be fetched."""
    charts = json.loads(input())  # first, since the caller waits for it
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    import vl_convert

    json.dump(
        [vl_convert.vegalite_to_svg(chart, allowed_base_urls=[]) for chart in charts], sys.stdout
    )


if __name__ == "__main__":
    _serve()
