"""Turns the driver's request into a worker's, and into what a runtime starts for it."""

from pathlib import Path
from typing import Any

from orchestrator.core.models import is_function
from orchestrator.node.runtime import WORKER, Launch
from orchestrator.records.hardware import Node
from orchestrator.records.trial import TrialRequest
from orchestrator.spec.secrets import has_secret

# The rest is left for the system and for Ray.
MEMORY_SHARE = 0.9


def worker_request(request: TrialRequest, files: dict[str, Path], root: str) -> dict[str, Any]:
    """The request as a log may show it, with placeholders for its secrets.

    `files` has each source's main file by hash, and MNIST's folder as `mnist`. `root` is where
    the worker finds this machine's `/`.
    """
    case = request.case
    keys = case.model_dump(mode="json", exclude={"profile", "image"})
    keys = {key: value for key, value in keys.items() if value is not None}
    keys |= request.measure.of_the_loop()
    keys |= request.allocation.model_dump(exclude={"node"})
    keys |= {"purpose": request.purpose, "node_rank": request.node_rank, "imports": request.imports}
    keys |= request.rendezvous.model_dump()
    for key, digest in (("model", request.model_hash), ("weights", request.weights_hash)):
        if digest:
            keys[key] = f"{root}{files[digest]}"
    if is_function(model := case.path("model")):
        keys["model"] += f":{model.rpartition(':')[2]}"
    if data := _data_folder(request, files):
        keys["data"] = f"{root}{data}"
    return keys


def make_launch(request: TrialRequest, node: Node, files: dict[str, Path], sources: Path) -> Launch:
    case, data = request.case, _data_folder(request, files)
    env = request.revealed.get("env", case.env)
    share = len(request.allocation.gpus) / len(node.gpus) if request.allocation.gpus else 1
    return Launch(
        allocation=request.allocation,
        # Docker stores a container's variables, so secrets come with the request alone.
        env={name: env[name] for name, value in case.env.items() if not has_secret(value)},
        folders=[WORKER, sources, *([data] if data and data.is_dir() else [])],
        memory_mib=int(node.memory_mib * share * MEMORY_SHARE),
        spans_nodes=case.nodes != 1,
        rdma_devices=tuple(node.rdma_devices) if case.nodes != 1 else (),
    )


def _data_folder(request: TrialRequest, files: dict[str, Path]) -> Path | None:
    if request.case.path("data") == "mnist":
        return files["mnist"].resolve()
    return Path(request.data_folder).resolve() if request.data_folder else None
