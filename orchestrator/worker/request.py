"""What a worker is asked to do: a settled case, how to measure it, and where."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class InputSpec:
    name: str | None
    shape: tuple[int, ...]
    dtype: str = "float"
    high: int = 100


@dataclass
class Request:
    """The case's and the measure's keys, with `model`, `weights` and `data` as local paths."""

    model: str
    args: dict[str, Any] = field(default_factory=dict)
    engine: str = "mxnet"
    mode: str = "inference"
    device: str = "cpu"
    device_count: int = 1
    nodes: int = 1
    batch_size: int = 32
    global_batch_size: int = 0
    input: str | dict[str, dict[str, Any]] = "3x224x224"
    sequence_length: int = 128
    memory_layout: str = "channels_first"
    dtype: str = "float32"
    api: str | None = None
    static_alloc: bool = True
    static_shape: bool | None = None
    kvstore: str = "local"
    classes: int | None = None
    weights: str | None = None
    xavier_magnitude: float | None = None
    optimizer: str = "sgd"
    learning_rate: float = 0.001
    momentum: float = 0.0
    weight_decay: float = 0.0
    data: str = "synthetic"
    data_workers: int = 2
    scale_pixels: bool = True
    epochs: int | None = None
    duration: float | None = None
    message_size: int = 64 * 2**20
    env: dict[str, str] = field(default_factory=dict)

    purpose: str = "timing"
    warmup: int | str = "auto"
    steps: int | str = "auto"
    sync: str = "window"
    # Whether a parent may fork it.
    fork: bool = False

    gpus: list[str] = field(default_factory=list)
    cpus: list[int] = field(default_factory=list)
    threads: int = 0

    # Where the trial's ranks meet. The port after `port` is the engine's.
    node_rank: int = 0
    # An engine may have a process for each device. The first starts the others.
    processes: int = 1
    local_rank: int = 0
    address: str = "127.0.0.1"
    root_address: str = "127.0.0.1"
    port: int = 29400
    token: str = "-"

    def __post_init__(self) -> None:
        devices = self.device_count * self.nodes
        self.global_batch_size = self.global_batch_size or self.batch_size * devices
        if self.static_shape is None:
            self.static_shape = self.static_alloc

    @property
    def shares(self) -> list[int]:
        """The part of the global batch that each device of this node takes."""
        each, over = divmod(self.global_batch_size // self.nodes, self.device_count)
        return [each + (index < over) for index in range(self.device_count)]

    @property
    def own_rows(self) -> slice:
        """This process's part of the global batch."""
        shares, each = self.shares * self.nodes, self.device_count // self.processes
        return slice(sum(shares[: self.rank * each]), sum(shares[: (self.rank + 1) * each]))

    @property
    def rank(self) -> int:
        return self.node_rank * self.processes + self.local_rank

    @property
    def ranks(self) -> int:
        return self.nodes * self.processes

    @property
    def learns(self) -> bool:
        return self.mode in ("training", "forward_backward")

    @property
    def inputs(self) -> list[InputSpec]:
        if isinstance(self.input, str):
            return [InputSpec(None, _sizes(self.input))]
        return [
            InputSpec(name, **{**given, "shape": _sizes(given["shape"])})
            for name, given in self.input.items()
        ]

    @property
    def model_file(self) -> str | None:
        """The Python file of a `file.py:function` model."""
        path = self.model.rpartition(":")[0]
        return path if path.endswith(".py") else None


def _sizes(shape: str) -> tuple[int, ...]:
    return tuple(int(size) for size in shape.split("x"))
