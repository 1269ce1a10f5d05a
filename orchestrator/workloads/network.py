"""A neural network's step: `inference`, `training`, `forward_backward`, `prefill` and `decode`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from orchestrator.core.case import Case, Engine
from orchestrator.core.catalog import BUILT_IN, DECODERS, INPUTS, TRANSFORMERS
from orchestrator.core.engines import ENGINES
from orchestrator.core.models import is_hugging_face
from orchestrator.core.network_keys import ASYNC_ONLY_UPDATES, ModelParams, ModelWorkload
from orchestrator.core.peaks import Card
from orchestrator.core.values import Amount, Count, CountFromZero, Flag, Text, choice
from orchestrator.core.workload import Measured, param
from orchestrator.core.workload_spec import Label, Metric

Api = Literal[
    "hybrid", "imperative", "block", "symbol_block", "module", "executor", "eager", "compile"
]
Optimizer = Literal["sgd", "adam"]
Layout = Literal["channels_first", "channels_last"]
_LAYOUTS = {"nchw": "channels_first", "nhwc": "channels_last"}
_HYBRIDIZED = ("hybrid", "symbol_block")
# What `orchestrate run --type all` stands for.
SCRIPT_MODES = ["inference", "training"]


def _data(value: str) -> str:
    return value.lower() if value.lower() in ("synthetic", "mnist") else value


class NetworkParams(ModelParams):
    batch_size: Count | None = param(32, "Samples per step on each device.", "size")
    global_batch_size: Count | None = param(None, "Samples per step over all devices.", "size")
    sequence_length: Count | None = param(None, "Tokens, for a built-in or hf: transformer.")
    pretrained: Flag | None = param(
        None, "Real weights for an hf: model. The default only for a mixture of experts.", "source"
    )
    trust_remote_code: Flag | None = param(
        None, "Run the code of an hf: model's repository.", "method"
    )
    memory_layout: Annotated[Layout, choice(Layout, _LAYOUTS)] | None = param(
        "channels_first", "Of images and filters, for torch.", "method"
    )
    api: Annotated[Api, choice(Api)] | None = param(
        None, "hybrid or eager, unless the model needs another style.", "style"
    )
    static_alloc: Flag | None = param(True, "The hybridize flag.", "style")
    static_shape: Flag | None = param(None, "Follows static_alloc unless given.", "style")
    optimizer: Annotated[Optimizer, choice(Optimizer)] | None = param("sgd", "For training.")
    learning_rate: Amount | None = param(0.001, "For training.")
    momentum: Amount | None = param(0.0, "For sgd.")
    weight_decay: Amount | None = param(0.0, "For training.")
    data: Annotated[Text, AfterValidator(_data)] = param(
        "synthetic", "synthetic, mnist, or a folder of idx files or of images.", "source"
    )
    data_workers: CountFromZero | None = param(2, "Processes that load real data.", "method")
    scale_pixels: Flag | None = param(True, "Divide pixels by 255.")
    epochs: Count | None = param(None, "Train for whole passes over real data.")


class Network(ModelWorkload[NetworkParams]):
    Params = NetworkParams
    metrics = (
        Metric(name="throughput", unit="samples/s", title="Throughput", heading="Samples/s"),
        Metric(name="tokens_per_second", unit="tokens/s", heading="Tokens/s"),
    )
    engines: tuple[Engine, ...] = ("mxnet", "torch")
    can_profile = True
    about = "Samples per second over all of a case's devices."
    wording = {
        **dict.fromkeys(("dtype", "api", "optimizer", "input", "memory_layout"), "{}"),
        "sequence_length": "{} tokens",
    }
    size_name = "global batch"
    size_is_batch = True

    def resolve(self, params: NetworkParams, case: Case) -> NetworkParams:
        params, apis = super().resolve(params, case), ENGINES[case.engine].apis
        # Only the loaded model shows which MXNet style suits it.
        is_open = params.api is None and params.model not in BUILT_IN and case.engine == "mxnet"
        update: dict[str, Any] = {
            "api": params.api if is_open or params.api in apis else apis[0],
            "sequence_length": params.sequence_length or TRANSFORMERS.get(params.model),
        }
        if params.static_shape is None:
            update["static_shape"] = params.static_alloc
        if devices := case.devices:
            total = params.global_batch_size or devices * (params.batch_size or 0)
            update["global_batch_size"] = total
            update["batch_size"] = None if total % devices else total // devices
        params = params.model_copy(update=update)
        return params.model_copy(update=dict.fromkeys(self._keys_without_effect(params, case)))

    def _keys_without_effect(self, params: NetworkParams, case: Case) -> list[str]:
        takes_tokens = params.model in TRANSFORMERS
        conditions = {
            ("input",): takes_tokens,
            ("memory_layout",): takes_tokens or case.engine != "torch",
            ("sequence_length",): not (takes_tokens or is_hugging_face(params.model)),
            ("pretrained", "trust_remote_code"): not is_hugging_face(params.model),
            ("static_alloc", "static_shape"): params.api not in (None, *_HYBRIDIZED),
            ("kvstore", "optimizer", "learning_rate", "weight_decay"): self.mode != "training",
            ("momentum",): self.mode != "training" or params.optimizer != "sgd",
            ("epochs",): self.mode != "training" or case.duration is not None,
            ("data_workers", "scale_pixels", "epochs"): params.data == "synthetic",
        }
        return [key for keys, is_idle in conditions.items() if is_idle for key in keys]

    def skip_reason(self, params: NetworkParams, case: Case, card: Card | None) -> str | None:
        return (
            super().skip_reason(params, case, card)
            or _contradiction(params)
            or _impossible_spread(params, case)
        )

    def size(self, params: NetworkParams) -> int | None:
        return params.global_batch_size

    def label(self, params: NetworkParams, case: Case) -> Label:
        shown = [*super().label(params, case).shown, "sequence_length"]
        if params.data != "synthetic":
            shown.append("data")
        size = f"batch {params.batch_size}"
        if not params.batch_size:
            size = f"global batch {params.global_batch_size}"
        return Label(subject=params.model, size=size, shown=tuple(shown))

    def values(self, params: NetworkParams, case: Case, measured: Measured) -> dict[str, float]:
        values = {"throughput": measured.rate}
        if measured.tokens_per_sample:
            values["tokens_per_second"] = measured.rate * measured.tokens_per_sample
        return values

    def as_built(self, params: NetworkParams, setup: Mapping[str, Any]) -> NetworkParams:
        update = {"api": setup["api"]}
        if setup["api"] not in _HYBRIDIZED:
            update |= {"static_alloc": None, "static_shape": None}
        return params.model_copy(update=update)

    def requirements(self, params: NetworkParams) -> list[str]:
        return ["transformers"] if is_hugging_face(params.model) else []

    def imports(self, params: NetworkParams, case: Case) -> list[str]:
        if case.engine != "torch":
            return []
        if params.model in INPUTS:
            return ["torchvision"]
        if is_hugging_face(params.model):
            return ["transformers.modeling_utils", "transformers.models.auto.modeling_auto"]
        # An optimizer imports the compiler, which takes as long as PyTorch itself.
        return ["torch._dynamo"] if params.optimizer or params.api == "compile" else []


class Training(Network):
    aliases = ("train",)


class Inference(Network):
    aliases = ("infer",)
    has_latency = True


class Generation(Network):
    """One of the two phases in which a decoder is served."""

    engines = ("torch",)
    has_latency = True

    def claims(self, mode: str, keys: Mapping[str, Any]) -> bool:
        return (self.mode, mode) == ("prefill", "inference") and keys.get("model") in DECODERS

    def skip_reason(self, params: NetworkParams, case: Case, card: Card | None) -> str | None:
        if params.model not in DECODERS and not is_hugging_face(params.model):
            return f"{self.mode} is for the built-in decoders and hf: models"
        return super().skip_reason(params, case, card)


def _contradiction(params: NetworkParams) -> str | None:
    if params.static_shape and not params.static_alloc:
        return "static_shape needs static_alloc: MXNet fixes shapes only in memory that it keeps"
    if params.dtype == "amp" and params.api in ("module", "executor"):
        return "MXNet's automatic mixed precision works with Gluon only"
    if params.model.endswith(".json") and params.api in ("imperative", "block"):
        return "an exported model is a graph, with no layers to run one by one"
    has_several_inputs = isinstance(params.input, dict) and len(params.input) > 1
    if params.data != "synthetic" and (has_several_inputs or params.model in TRANSFORMERS):
        return "real data feeds a model whose one input is an image"
    return None


def _impossible_spread(params: NetworkParams, case: Case) -> str | None:
    total = params.global_batch_size or 0
    if total < (case.devices or 0):
        return "the global batch is smaller than the device count"
    if case.nodes != "all" and total % case.nodes:
        return "the global batch does not divide evenly among the nodes"
    if params.epochs and params.is_distributed:
        return "a distributed kvstore's servers would learn during warm-up, ahead of the epochs"
    if params.kvstore == "dist_async" and params.dtype == "amp":
        return ASYNC_ONLY_UPDATES
    return None


WORKLOADS = [
    Inference("inference"),
    Training("training"),
    Network("forward_backward"),
    Generation("prefill"),
    Generation("decode"),
]
