"""Measures how much of a trial's cores other programs use."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

# The kernel counts in hundredths of a second, which is too coarse for a shorter window.
SHORTEST_SECONDS = 0.5


def foreign_seconds() -> float:
    """A running total: CPU time on our cores, less that of our own session's processes."""
    ours = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = sum(sum(map(int, row[1:4])) for row in rows if row[0] in ours)
    session = os.getsid(0)
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (thousands, between clocks)
        with contextlib.suppress(OSError):
            if os.getsid(int(name)) == session:
                fields = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()
                ticks -= sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")
