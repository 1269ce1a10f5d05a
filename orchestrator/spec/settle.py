"""What a case means on given devices, and which combinations cannot exist."""

from typing import Any, Literal

from orchestrator.spec.case import Case
from orchestrator.spec.models import BUILT_IN, IMAGE_INPUT, is_function

_OPTIMIZER_KEYS = ("optimizer", "learning_rate", "momentum", "weight_decay")


def settle(case: Case, device: Literal["gpu", "cpu"], count: int | None) -> Case:
    """Resolves every `auto`, and clears keys with no effect so that they multiply nothing.

    `count` is None for `device_count: all` where there is no such device.
    """
    new: dict[str, Any] = {
        "device": device,
        "input": case.input or BUILT_IN.get(case.model, IMAGE_INPUT),
    }
    if count is not None:
        total = case.global_batch_size or count * (case.batch_size or 0)
        each = None if total % count else total // count
        new |= {"device_count": count, "global_batch_size": total, "batch_size": each}
    if case.model in BUILT_IN:
        new["api"] = case.api or "hybrid"
    if case.static_shape is None:
        new["static_shape"] = case.static_alloc
    if case.kvstore == "auto":
        new["kvstore"] = "device" if device == "gpu" else "local"
    if not is_function(case.model):
        new["args"] = {}

    no_effect = {
        ("classes",): case.model not in BUILT_IN,
        ("static_alloc", "static_shape"): case.api not in (None, "hybrid", "symbol_block"),
        ("kvstore",): case.mode != "training" or count == 1,
        (*_OPTIMIZER_KEYS, "epochs"): case.mode != "training",
        ("momentum",): case.optimizer != "sgd",
        ("data_workers", "scale_pixels", "epochs"): case.data == "synthetic",
    }
    new |= {key: None for keys, cleared in no_effect.items() if cleared for key in keys}
    return case.model_copy(update=new)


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
    total, count = case.global_batch_size, case.device_count
    if total and count != "all" and total < count:
        return "the global batch is smaller than the device count"
    return None
