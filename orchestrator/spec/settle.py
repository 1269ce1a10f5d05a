"""What a case means on given devices, and which combinations cannot exist."""

from typing import Any, Literal

from orchestrator.spec.case import Case
from orchestrator.spec.models import BUILT_IN, IMAGE_INPUT, is_function

_OPTIMIZER_KEYS = ("optimizer", "learning_rate", "momentum", "weight_decay")


def settle(case: Case, device: Literal["gpu", "cpu"], count: int | None, nodes: int | None) -> Case:
    """Resolves every `auto`, and clears keys with no effect so that they multiply nothing.

    A count is None for `all` where there is no such device.
    """
    new: dict[str, Any] = {
        "device": device,
        "input": case.input or BUILT_IN.get(case.model, IMAGE_INPUT),
    }
    if count and nodes:
        devices = count * nodes
        total = case.global_batch_size or devices * (case.batch_size or 0)
        total = devices if case.mode == "kvstore" else total
        new |= {"device_count": count, "nodes": nodes, "global_batch_size": total}
        new["batch_size"] = None if total % devices else total // devices
    if case.model in BUILT_IN:
        new["api"] = case.api or "hybrid"
    if case.static_shape is None:
        new["static_shape"] = case.static_alloc
    if case.kvstore == "auto":
        one_node, several = (
            ("device", "dist_device_sync") if device == "gpu" else ("local", "dist_sync")
        )
        new["kvstore"] = one_node if nodes == 1 else several
    if case.mode == "kvstore":
        new |= {"data": "synthetic", "profile": False}
    is_alone = (count, nodes) == (1, 1) and not _is_distributed(case)
    if not is_function(case.model):
        new["args"] = {}

    no_effect = {
        ("classes",): case.model not in BUILT_IN,
        ("static_alloc", "static_shape"): case.api not in (None, "hybrid", "symbol_block"),
        ("api", "static_alloc", "static_shape"): case.mode == "kvstore",
        ("kvstore",): case.mode not in ("training", "kvstore") or is_alone,
        (*_OPTIMIZER_KEYS, "epochs"): case.mode != "training",
        ("momentum",): case.optimizer != "sgd",
        ("data_workers", "scale_pixels", "epochs"): new.get("data", case.data) == "synthetic",
    }
    new |= {key: None for keys, cleared in no_effect.items() if cleared for key in keys}
    return case.model_copy(update=new)


def _is_distributed(case: Case) -> bool:
    return (case.kvstore or "").startswith("dist")


def impossible(case: Case) -> str | None:
    """Why a settled case cannot exist, whatever the node."""
    if case.static_shape and not case.static_alloc:
        return "static_shape needs static_alloc: MXNet fixes shapes only in memory that it keeps"
    if case.device == "cpu" and case.dtype in ("float16", "amp"):
        return f"MXNet has no float16 arithmetic on the CPU, which dtype {case.dtype} needs"
    if case.device == "cpu" and case.kvstore == "nccl":
        return "the nccl kvstore needs GPUs"
    if case.dtype == "amp" and case.api in ("module", "executor"):
        return "MXNet's automatic mixed precision works with Gluon only"
    if case.model.endswith(".json") and case.api in ("imperative", "block"):
        return "an exported model is a graph, with no layers to run one by one"
    if case.data != "synthetic" and isinstance(case.input, dict) and len(case.input) > 1:
        return "real data feeds one input, and this case has several"
    return _impossible_spread(case)


def _impossible_spread(case: Case) -> str | None:
    total = case.global_batch_size or 0
    if total < (case.devices or 0):
        return "the global batch is smaller than the device count"
    if case.nodes != "all" and total % case.nodes:
        return "the global batch does not divide evenly among the nodes"
    if case.nodes != 1 and case.kvstore and not _is_distributed(case):
        return f"the {case.kvstore} kvstore does not reach across nodes"
    if case.epochs and (case.nodes != 1 or _is_distributed(case)):
        return "epochs are counted on one node, without a distributed kvstore"
    if case.mode == "kvstore" and not case.kvstore:
        return "one device has nothing to exchange gradients with"
    if case.kvstore == "dist_async" and (case.mode == "kvstore" or case.dtype == "amp"):
        return "dist_async only applies an optimizer to each gradient as it comes"
    return None
