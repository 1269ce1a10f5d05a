"""What a case means on given devices, and which combinations cannot exist."""

from typing import Any, Literal

from orchestrator.spec.case import STYLE_KEYS, Case
from orchestrator.spec.catalog import ALL_REDUCE, BUILT_IN, DECODERS, IMAGE, INPUTS, TRANSFORMERS
from orchestrator.spec.engines import ENGINES
from orchestrator.spec.models import is_function

_OPTIMIZER_KEYS = ("optimizer", "learning_rate", "momentum", "weight_decay")


def settle(case: Case, device: Literal["gpu", "cpu"], count: int | None, nodes: int | None) -> Case:
    """Resolves every `auto`, and clears keys with no effect so that they multiply nothing.

    A count is None for `all` where there is no such device.
    """
    case = case.model_copy(update=_model_defaults(case))
    new: dict[str, Any] = {"device": device}
    if count and nodes:
        devices = count * nodes
        total = case.global_batch_size or devices * (case.batch_size or 0)
        total = total if case.computes else devices
        new |= {"device_count": count, "nodes": nodes, "global_batch_size": total}
        new["batch_size"] = None if total % devices else total // devices
    if case.static_shape is None:
        new["static_shape"] = case.static_alloc
    if case.kvstore == "auto":
        one, several = ("device", "dist_device_sync") if device == "gpu" else ("local", "dist_sync")
        new["kvstore"] = one if nodes == 1 else several
    if not case.computes:
        new |= {"data": "synthetic", "profile": False}
    case = case.model_copy(update=new)
    return case.model_copy(update=dict.fromkeys(_keys_with_no_effect(case)))


def _model_defaults(case: Case) -> dict[str, Any]:
    apis = ENGINES[case.engine].apis
    # Only the loaded model shows which MXNet style suits it.
    may_be_open = case.api is None and case.model not in BUILT_IN and case.engine == "mxnet"
    mode = "prefill" if case.mode == "inference" and case.model in DECODERS else case.mode
    return {
        "api": case.api if may_be_open or case.api in apis else apis[0],
        "args": case.args if is_function(case.model) else {},
        "input": case.input or INPUTS.get(case.model, IMAGE),
        "sequence_length": case.sequence_length or TRANSFORMERS.get(case.model),
        "mode": "all_reduce" if case.model == ALL_REDUCE else mode,
    }


def _keys_with_no_effect(case: Case) -> list[str]:
    takes_tokens = case.model in TRANSFORMERS
    is_alone = case.devices == 1 and not _is_distributed(case)
    no_effect = {
        **{facts.own_keys: name != case.engine for name, facts in ENGINES.items()},
        ("classes",): case.model not in INPUTS,
        ("input", "memory_layout"): takes_tokens or case.model == ALL_REDUCE,
        ("message_size",): case.model != ALL_REDUCE,
        ("epochs",): case.duration is not None,
        ("sequence_length",): not takes_tokens,
        ("static_alloc", "static_shape"): case.api not in (None, "hybrid", "symbol_block"),
        STYLE_KEYS: not case.computes,
        ("kvstore",): case.mode not in ("training", "kvstore") or is_alone,
        (*_OPTIMIZER_KEYS, "epochs"): case.mode != "training",
        ("momentum",): case.optimizer != "sgd",
        ("data_workers", "scale_pixels", "epochs"): case.data == "synthetic",
    }
    return [key for keys, cleared in no_effect.items() if cleared for key in keys]


def _is_distributed(case: Case) -> bool:
    return (case.kvstore or "").startswith("dist")


def impossible(case: Case) -> str | None:
    """Why a settled case cannot exist, whatever the node."""
    return _beyond_the_engine(case) or _contradiction(case) or _impossible_spread(case)


def engine_has(engine: str, model: str) -> bool:
    facts = ENGINES[engine]
    if model in BUILT_IN:
        return model in facts.models
    return is_function(model) or facts.takes_exported_graphs


def _beyond_the_engine(case: Case) -> str | None:
    facts = ENGINES[case.engine]
    if not engine_has(case.engine, case.model):
        return f"{facts.title} does not have the network {case.model}"
    if case.mode not in facts.modes:
        return f"{facts.title} has no mode {case.mode}"
    if case.dtype not in facts.dtypes[case.device]:
        return f"{facts.title} has no {case.dtype} arithmetic on the {case.device.upper()}"
    return None


def _contradiction(case: Case) -> str | None:
    if case.static_shape and not case.static_alloc:
        return "static_shape needs static_alloc: MXNet fixes shapes only in memory that it keeps"
    if case.device == "cpu" and case.kvstore == "nccl":
        return "the nccl kvstore needs GPUs"
    if case.dtype == "amp" and case.api in ("module", "executor"):
        return "MXNet's automatic mixed precision works with Gluon only"
    if case.model.endswith(".json") and case.api in ("imperative", "block"):
        return "an exported model is a graph, with no layers to run one by one"
    if case.mode in ("prefill", "decode") and case.model not in DECODERS:
        return f"{case.mode} is for the built-in decoders"
    if case.mode == "all_reduce" and case.model != ALL_REDUCE:
        return "an all-reduce has no network: write model: all_reduce"
    if case.duration and not case.computes:
        return "duration is for cases that compute; raise measure.steps instead"
    has_several_inputs = isinstance(case.input, dict) and len(case.input) > 1
    if case.data != "synthetic" and (has_several_inputs or case.model in TRANSFORMERS):
        return "real data feeds a model whose one input is an image"
    return None


def _impossible_spread(case: Case) -> str | None:
    total = case.global_batch_size or 0
    if total < (case.devices or 0):
        return "the global batch is smaller than the device count"
    if case.nodes != "all" and total % case.nodes:
        return "the global batch does not divide evenly among the nodes"
    if case.nodes != 1 and case.kvstore and not _is_distributed(case):
        return f"the {case.kvstore} kvstore does not reach across nodes"
    if case.epochs and _is_distributed(case):
        return "a distributed kvstore's servers would learn during warm-up, ahead of the epochs"
    if not case.computes and case.devices == 1 and not case.kvstore:
        return "one device has nothing to exchange data with"
    if case.kvstore == "dist_async" and (case.mode == "kvstore" or case.dtype == "amp"):
        return "dist_async only applies an optimizer to each gradient as it comes"
    return None
