"""A case: one point of a job's sweep. This model is the one list of case keys."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, WithJsonSchema

from orchestrator.spec import values
from orchestrator.spec.catalog import BUILT_IN
from orchestrator.spec.engines import ENGINES
from orchestrator.spec.models import parse_model
from orchestrator.spec.values import Amount, Count, CountFromZero, CountOrAll, Flag, Text, choice

Engine = Literal["mxnet", "torch"]
Mode = Literal[
    "inference", "training", "forward_backward", "kvstore", "prefill", "decode", "all_reduce"
]
Device = Literal["auto", "gpu", "cpu"]
Dtype = Literal["float32", "tf32", "float16", "bfloat16", "amp"]
Api = Literal[
    "hybrid", "imperative", "block", "symbol_block", "module", "executor", "eager", "compile"
]
Kvstore = Literal["auto", "local", "device", "nccl", "dist_sync", "dist_device_sync", "dist_async"]
Optimizer = Literal["sgd", "adam"]
Layout = Literal["channels_first", "channels_last"]
InputDtype = Literal["float", "int32", "int64"]

BATCH_KEYS = ("batch_size", "global_batch_size")
STYLE_KEYS = ("api", "static_alloc", "static_shape")

_DTYPES = {
    "fp32": "float32",
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "mixed": "amp",
}
_SET_BY_US = {
    "CUDA_VISIBLE_DEVICES": "Choose GPUs with the job's only.gpus.",
    "NVIDIA_VISIBLE_DEVICES": "Choose GPUs with the job's only.gpus.",
    "NVIDIA_TF32_OVERRIDE": "Choose dtype: float32 or tf32.",
}


class NamedInput(BaseModel):
    model_config = values.STRICT

    shape: values.Shape
    dtype: Annotated[InputDtype, choice(InputDtype, {"float32": "float"})] = "float"
    high: Count = Field(100, description="Integers are drawn from 0 up to, not including, this.")


def _input(value: Any) -> str | dict[str, NamedInput]:
    if not isinstance(value, dict) or not value:
        return values.shape(value)
    if "shape" in value:
        value = {"data": value}
    inputs = {}
    for name, given in value.items():
        fields = given if isinstance(given, dict | NamedInput) else {"shape": given}
        inputs[name] = NamedInput.model_validate(fields)
    return inputs


def _variable(name: str) -> str:
    if name in _SET_BY_US:
        raise ValueError(f"is set for each trial. {_SET_BY_US[name]}")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("is not a variable's name. Use letters, digits and _.")
    return name


def _data(value: str) -> str:
    return value.lower() if value.lower() in ("synthetic", "mnist") else value


Model = Annotated[
    str,
    BeforeValidator(parse_model),
    WithJsonSchema({"anyOf": [{"enum": list(BUILT_IN)}, {"type": "string"}]}),
]
Input = Annotated[
    str | dict[str, NamedInput],
    BeforeValidator(_input, json_schema_input_type=values.Shape | dict[str, Any]),
]
Variable = Annotated[str, AfterValidator(_variable)]
VariableValue = Annotated[
    str, Field(pattern=r"^[^\x00]*$"), WithJsonSchema({"type": ["string", "number", "boolean"]})
]


class Case(BaseModel):
    """Once a case is settled on hardware, None marks a key that has no effect on it."""

    model_config = values.STRICT

    model: Model = Field(description="A built-in name, file.py:function or name-symbol.json.")
    args: dict[str, JsonValue] = Field({}, description="Keyword arguments of a model function.")
    engine: Annotated[Engine, choice(Engine, {"pytorch": "torch"})] = Field(
        "mxnet", description="The framework."
    )
    mode: Annotated[Mode, choice(Mode, {"train": "training", "infer": "inference"})] = Field(
        "inference", description="forward_backward has no optimizer step; kvstore has no compute."
    )
    device: Annotated[Device, choice(Device, {"cuda": "gpu"})] = Field(
        "auto", description="auto: GPUs if the cluster has any, else the CPU."
    )
    device_count: CountOrAll = Field(1, description="Devices on each node.")
    nodes: CountOrAll = Field(1, description="Nodes that work together.")
    batch_size: Count | None = Field(32, description="Samples per step on each device.")
    global_batch_size: Count | None = Field(None, description="Samples per step over all devices.")
    input: Input | None = Field(None, description="One sample's shape, or named inputs.")
    sequence_length: Count | None = Field(None, description="Tokens, for a built-in transformer.")
    memory_layout: (
        Annotated[Layout, choice(Layout, {"nchw": "channels_first", "nhwc": "channels_last"})]
        | None
    ) = Field("channels_first", description="Of images and filters, for torch.")
    dtype: Annotated[Dtype, choice(Dtype, _DTYPES)] = Field(
        "float32", description="float32 has TF32 off; tf32 has it on where the device can."
    )
    api: Annotated[Api, choice(Api)] | None = Field(
        None, description="hybrid or eager, unless the model needs another style."
    )
    static_alloc: Flag | None = Field(True, description="The hybridize flag.")
    static_shape: Flag | None = Field(None, description="Follows static_alloc unless given.")
    kvstore: Annotated[Kvstore, choice(Kvstore)] | None = Field(
        "auto", description="How gradients are summed. auto suits the devices and nodes."
    )
    classes: Count | None = Field(None, description="Outputs of a built-in model.")
    weights: Text | None = Field(
        None, description="A .params file, or a state_dict, to start from."
    )
    xavier_magnitude: Amount | None = Field(
        None, description="Start from MXNet's Xavier initialisation instead of He's."
    )
    optimizer: Annotated[Optimizer, choice(Optimizer)] | None = Field(
        "sgd", description="For training."
    )
    learning_rate: Amount | None = Field(0.001, description="For training.")
    momentum: Amount | None = Field(0.0, description="For sgd.")
    weight_decay: Amount | None = Field(0.0, description="For training.")
    data: Annotated[Text, AfterValidator(_data)] = Field(
        "synthetic", description="synthetic, mnist, or a folder of idx files or of images."
    )
    data_workers: CountFromZero | None = Field(2, description="Processes that load real data.")
    scale_pixels: Flag | None = Field(True, description="Divide pixels by 255.")
    epochs: Count | None = Field(None, description="Train for whole passes over real data.")
    duration: values.Seconds | None = Field(None, description="Load a whole node for this long.")
    message_size: values.Bytes | None = Field(64 * 2**20, description="Of an all_reduce.")
    profile: Flag = Field(False, description="Also profile operators, in a pass of its own.")
    image: Annotated[Text, Field(pattern=r"^\w[\w./:@-]*$")] | None = Field(
        None, description="A container image to use instead of the pinned one."
    )
    env: dict[Variable, VariableValue] = Field({}, description="Extra environment variables.")

    @property
    def devices(self) -> int | None:
        """Over all nodes. None while it is still `all`."""
        if self.device_count == "all" or self.nodes == "all":
            return None
        return self.device_count * self.nodes

    @property
    def computes(self) -> bool:
        """Otherwise it only moves data, and has a bandwidth instead of a throughput."""
        return self.mode not in ("kvstore", "all_reduce")

    @property
    def serves(self) -> bool:
        """Whether a step's time is a latency that somebody waits for."""
        return self.mode in ("inference", "prefill", "decode")

    @property
    def environment(self) -> str:
        """The image, or the pinned environment, of a settled case."""
        return self.image or ENGINES[self.engine].environments[self.device]

    def key(self, *ignoring: str) -> str:
        """Equal for cases that differ in nothing, or only in the ignored keys."""
        return self.model_dump_json(exclude=set(ignoring))
