"""Clears up after an embedded Ray whose driver was killed.

Ray stops its workers itself, but its agents linger for a minute and its folder for ever.
"""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

import psutil

GRACE_SECONDS = 3


@contextlib.contextmanager
def janitor(folder: str, processes: set[psutil.Process]) -> Iterator[None]:
    command = [sys.executable, __file__, folder, *(str(process.pid) for process in processes)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as watcher:
        try:
            yield
        finally:
            watcher.kill()


def _clear_up_when_input_ends(folder: str, *pids: str) -> None:
    processes = []
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()
    time.sleep(GRACE_SECONDS)
    for process in processes:
        with contextlib.suppress(psutil.Error):  # psutil spares a newer process with the same id
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _clear_up_when_input_ends(*sys.argv[1:])
