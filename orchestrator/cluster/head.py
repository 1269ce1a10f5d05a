"""The head of an embedded Ray: a program that prints its address, and runs until its input ends.

So Ray is stopped and its folder removed however the driver ends, even by SIGKILL.
"""

import logging
import os
import shutil
import sys

_OBJECT_STORE_BYTES = 128 * 2**20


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
            print(context.address_info["gcs_address"], file=address, flush=True)  # type: ignore[attr-defined]
            sys.stdin.read()
        finally:
            ray.shutdown()
    finally:
        shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
