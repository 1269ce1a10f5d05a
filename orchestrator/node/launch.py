"""Turns the driver's order into a worker's request, and into what a runtime starts for it."""

from pathlib import Path
from typing import Any

from orchestrator.node.runtime import WORKER, Launch
from orchestrator.records.hardware import Node
from orchestrator.records.trial import Order
from orchestrator.spec.catalog import INPUTS
from orchestrator.spec.models import is_function
from orchestrator.spec.secrets import has_secret

# The rest is left for the system and for Ray.
MEMORY_SHARE = 0.9


def may_fork(order: Order) -> bool:
    """Only where the benchmarks have shown a fork to measure as a fresh process does."""
    case = order.case
    return (
        (case.device, case.devices, case.data, case.image) == ("cpu", 1, "synthetic", None)
        and not case.kvstore
        and case.api != "compile"
        and order.purpose != "profile"
    )


def make_request(order: Order, files: dict[str, Path], root: str) -> dict[str, Any]:
    """The request as a log may show it, with placeholders for its secrets.

    `files` has each source's main file by hash, and MNIST's folder as `mnist`. `root` is where
    the worker finds this machine's `/`.
    """
    case = order.case
    request = case.model_dump(mode="json", exclude={"profile", "image"})
    request = {key: value for key, value in request.items() if value is not None}
    request |= order.measure.of_the_loop()
    request |= order.seat.model_dump(exclude={"node"})
    request |= {"purpose": order.purpose, "node_rank": order.node_rank, "fork": may_fork(order)}
    request |= order.meeting.model_dump()
    for key, digest in (("model", order.model_hash), ("weights", order.weights_hash)):
        if digest:
            request[key] = f"{root}{files[digest]}"
    if is_function(case.model):
        request["model"] += f":{case.model.rpartition(':')[2]}"
    if data := _data_folder(order, files):
        request["data"] = f"{root}{data}"
    return request


def make_launch(order: Order, node: Node, files: dict[str, Path], sources: Path) -> Launch:
    case, data = order.case, _data_folder(order, files)
    env = order.revealed.get("env", case.env)
    share = len(order.seat.gpus) / len(node.gpus) if order.seat.gpus else 1
    imports = "torchvision" if case.engine == "torch" and case.model in INPUTS else case.engine
    return Launch(
        seat=order.seat,
        # Docker stores a container's variables, so secrets come with the request alone.
        env={name: env[name] for name, value in case.env.items() if not has_secret(value)},
        folders=[WORKER, sources, *([data] if data and data.is_dir() else [])],
        memory_mib=int(node.memory_mib * share * MEMORY_SHARE),
        spans_nodes=case.nodes != 1,
        rdma_devices=tuple(node.rdma_devices) if case.nodes != 1 else (),
        imports=imports if may_fork(order) else None,
    )


def _data_folder(order: Order, files: dict[str, Path]) -> Path | None:
    if order.case.data == "synthetic":
        return None
    return Path(order.data_folder or files["mnist"]).resolve()
