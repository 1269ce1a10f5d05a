"""One trial: a JSON request in, a JSON reply out."""

from __future__ import annotations

import contextlib
import importlib
import json
import math
import os
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path
from typing import Any, Callable, NoReturn

from . import channel, gpus, timing
from .failures import CaseError, describe
from .group import Group
from .helpers import start_helper
from .request import Request
from .workload import Engine, Workload

USAGE = """usage: python WORKER_FOLDER '{"model": "resnet18_v1", "mode": "training"}'"""


def trial(text: str, overrides: str = "{}", forked: bool = False) -> NoReturn:
    replies = channel.take_stdout()
    try:
        request = Request(**{**json.loads(text), **json.loads(overrides)})
    except (TypeError, ValueError) as error:
        print(f"not a request: {error}\n{USAGE}", file=sys.stderr)
        sys.exit(2)
    try:
        found = run(request, lambda told: channel.reply_and_exit(replies, told, 1))
        found["setup"]["forked"] = forked
        reply = json.dumps({"status": "ok", **found}, allow_nan=False)
    except BaseException as error:  # a model may call sys.exit
        traceback.print_exc()
        failure = describe(error, request)
        if failure.get("fault") == "peer":
            time.sleep(1)  # a rank on this node may be about to say what went wrong
        reply, code = json.dumps(failure), 1
    else:
        code = 0
    # The reply comes first and no clean-up follows: MXNet can crash or hang at exit.
    channel.reply_and_exit(replies, reply, code)


def run(request: Request, on_failure: Callable[[str], None]) -> dict[str, Any]:
    threads, engine = configure(request), engine_of(request)
    cards = gpus.confirm(request) if request.device == "gpu" else []
    if engine.PROCESS_PER_DEVICE and not request.local_rank:
        request.processes = request.device_count
        for rank in range(1, request.processes):
            # Not as an argument, where every user of the machine could read its secrets.
            arguments = [str(Path(__file__).parent), "-", json.dumps({"local_rank": rank})]
            start_helper(f"rank {rank}", arguments, {}, on_failure, json.dumps(asdict(request)))
    group = Group(request.rank, request.ranks)
    group.meet(request.root_address, request.port, request.token)
    workload = engine.build(request)
    if request.purpose == "profile":
        found = {"profile": timing.profile(workload, request, group.clock)}
    else:
        found = {"timing": _measure(workload, request, group, cards)}
    has_tf32 = any(card.compute_capability >= (8, 0) for card in cards)
    setup = {
        **workload.describe(),
        "threads": threads,
        "precision": "float32" if request.dtype == "tf32" and not has_tf32 else request.dtype,
    }
    # Also the last barrier: no rank leaves, taking its server along, while another needs it.
    used = group.gather(setup.get("transports", []))
    setup["transports"] = sorted({name for own in used for name in own})
    return {"setup": setup, **found}


def _measure(
    workload: Workload, request: Request, group: Group, cards: list[gpus.Card]
) -> dict[str, Any]:
    read = gpus.clock_reader(cards) if cards else list

    def clocks() -> list[int]:
        return [megahertz for own in group.gather(read()) for megahertz in own]

    has_replicas = request.mode == "training" and request.device_count * request.nodes > 1
    before = workload.weight_sums()[0] if has_replicas else None
    found = timing.measure(workload, request, clocks if cards else None, group.clock, group.gather)
    if has_replicas:
        after = [total for own in group.gather(workload.weight_sums()) for total in own]
        # Devices that drift apart did not share their gradients, and so did less work.
        if request.kvstore != "dist_async" and not math.isclose(
            min(after), max(after), rel_tol=1e-6
        ):
            raise CaseError("the devices ended with different weights")
        found.update(weights_before=before, weights_after=after)
    return found


def engine_of(request: Request) -> Engine:
    return importlib.import_module(f".{request.engine}_engine", __package__)


def configure(request: Request) -> int:
    """Everything that libraries read once, when they load. Returns the threads per device."""
    with contextlib.suppress(OSError):  # short of memory, the kernel should kill this first
        Path("/proc/self/oom_score_adj").write_text("1000")
    if request.cpus:
        os.sched_setaffinity(0, request.cpus)
    if request.gpus:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(request.gpus)
    if request.dtype == "float32":
        os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    else:
        os.environ.pop("NVIDIA_TF32_OVERRIDE", None)
    # Left alone, MXNet takes half of the cores that it sees.
    threads = request.threads or max(1, len(os.sched_getaffinity(0)) // request.device_count)
    os.environ.update({"OMP_NUM_THREADS": str(threads), **request.env})
    threads = int(os.environ["OMP_NUM_THREADS"])
    os.environ.update({"OPENBLAS_NUM_THREADS": str(threads), **request.env})
    return threads
