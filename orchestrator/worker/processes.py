"""What /proc tells of this process and of others."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Iterator

# The kernel counts in hundredths of a second, which is too coarse for a shorter window.
MIN_SECONDS = 0.5


def statuses(session: int | None = None) -> Iterator[tuple[int, list[bytes]]]:
    """Each process's id, with its status."""
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 (thousands, between clocks)
        with contextlib.suppress(OSError):
            if session is None or os.getsid(int(name)) == session:
                yield int(name), status_of(int(name))


def with_variable(setting: str) -> Iterator[int]:
    """The ids of the processes that were started with this NAME=VALUE."""
    for pid, _ in statuses():
        with contextlib.suppress(OSError):
            if setting.encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                yield pid


def status_of(pid: int) -> list[bytes]:
    """The fields of a process's `stat` file that follow its name."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def _state(pid: int) -> bytes | None:
    with contextlib.suppress(OSError):
        return status_of(pid)[0]
    return None


def is_stopped(pid: int) -> bool:
    """By a signal, or by a debugger."""
    return _state(pid) in (b"T", b"t")


def is_running(pid: int) -> bool:
    return _state(pid) not in (b"T", b"t", b"Z", None)


def descendants(root: int) -> set[int]:
    """Within our session, and with the root itself."""
    parents = {pid: int(fields[1]) for pid, fields in statuses(os.getsid(0))}
    family = {root}
    while True:
        children = {pid for pid, parent in parents.items() if parent in family} - family
        if not children:
            return family
        family |= children


def foreign_seconds() -> float:
    """A running total: CPU time on our cores, less that of our own session's processes."""
    ours = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
    rows = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    ticks = sum(sum(map(int, row[1:4])) for row in rows if row[0] in ours)
    ticks -= sum(sum(map(int, fields[11:15])) for _, fields in statuses(os.getsid(0)))
    return ticks / os.sysconf("SC_CLK_TCK")


def open_files(pid: int) -> set[str]:
    """Such as `/dev/nvidia-uvm` and `socket:[1234]`."""
    targets = set()
    with contextlib.suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                targets.add(os.readlink(link))
    return targets


def sizes_of(pid: int) -> dict[str, int]:
    """The lines of a process's `status` file that are in KiB. Empty once it has ended."""
    with contextlib.suppress(OSError):
        rows = (line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        return {row[0]: int(row[1]) for row in rows if row[-1] == "kB"}
    return {}


def peak_own_mib() -> float:
    """This process's peak size, less the libraries that it maps."""
    sizes = sizes_of(os.getpid())
    return (sizes["VmHWM:"] - sizes["RssFile:"]) / 2**10
