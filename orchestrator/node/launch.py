"""Turns the driver's order into what a runtime starts."""

import json
from pathlib import Path

from orchestrator.node.runtime import WORKER, Launch
from orchestrator.records.hardware import Node
from orchestrator.records.trial import Order
from orchestrator.spec.models import is_function

# The rest is left for the system and for Ray.
MEMORY_SHARE = 0.9


def make_launch(order: Order, node: Node, files: dict[str, Path], root: str) -> Launch:
    """`files` has each source's main file by hash, and MNIST's folder as `mnist`.

    `root` is where the worker finds this machine's `/`.
    """
    case, folders = order.case, [WORKER]
    request = case.model_dump(mode="json", exclude={"profile", "image"})
    request = {key: value for key, value in request.items() if value is not None}
    request |= order.measure.model_dump(include={"warmup", "steps", "sync"})
    request |= order.seat.model_dump(exclude={"node"})
    request |= {"purpose": order.purpose, "node_rank": order.node_rank}
    request |= order.meeting.model_dump()
    for key, digest in (("model", order.model_hash), ("weights", order.weights_hash)):
        if digest:
            request[key] = f"{root}{files[digest]}"
            folders.append(files[digest].parent)
    if is_function(case.model):
        request["model"] += f":{case.model.rpartition(':')[2]}"
    if case.data != "synthetic":
        data = Path(order.data_folder or files["mnist"]).resolve()
        request["data"] = f"{root}{data}"
        if data.is_dir():
            folders.append(data)
    share = len(order.seat.gpus) / len(node.gpus) if order.seat.gpus else 1
    return Launch(
        request=json.dumps(request),
        seat=order.seat,
        env=case.env,
        folders=list(dict.fromkeys(folders)),
        memory_mib=int(node.memory_mib * share * MEMORY_SHARE),
        spans_nodes=case.nodes != 1,
        rdma_devices=tuple(node.rdma_devices) if case.nodes != 1 else (),
    )
