"""The head of an embedded Ray: a program that prints its address, and runs until its input ends.

So Ray is stopped and its folder removed however the driver ends, even by SIGKILL.
"""

import contextlib
import logging
import os
import shutil
import sys
from pathlib import Path

import psutil

_OBJECT_STORE_BYTES = 128 * 2**20
# No setting leaves these out. A run has no use for them, and they poll on a CPU trial's cores.
_POLLERS = {"log_monitor.py", "monitor.py", "dashboard.py"}


def _end_pollers() -> None:
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if _POLLERS.intersection(Path(word).name for word in child.cmdline()[:3]):
                child.kill()


def _serve(home: str, gpus: str, cpus: str) -> None:
    address = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        import ray

        context = ray.init(
            address="local",
            num_cpus=int(cpus),
            num_gpus=int(gpus),
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=home,
            logging_level=logging.ERROR,
            log_to_driver=False,
        )
        try:
            _end_pollers()
            print(context.address_info["gcs_address"], file=address, flush=True)  # type: ignore[attr-defined]
            sys.stdin.read()
        finally:
            ray.shutdown()
    finally:
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
