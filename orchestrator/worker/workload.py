"""What an engine gives the timing loop."""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple, Protocol

from .request import Request


class Scores(NamedTuple):
    """One rank's sums over an epoch, and then over the validation data."""

    loss: float
    hits: float
    validation_hits: int
    validation_samples: int


def calibration_batch(request: Request) -> int:
    """For BatchNorm. Small inputs shrink to one value per channel, and so need more samples."""
    values = sum(math.prod(spec.shape) for spec in request.inputs)
    return min(64, max(4 if values < 2**20 else 2, math.ceil(2**19 / values)))


class Workload(Protocol):
    @property
    def steps_per_epoch(self) -> int | None:
        """None for synthetic data."""

    @property
    def data_wait(self) -> float | None:
        """Seconds so far that the devices stood idle for want of real data."""

    def describe(self) -> dict[str, Any]:
        """Parameters, API style, shapes and library versions."""

    def step(self) -> None:
        """Queues one step, and need not wait for it."""

    def wait(self) -> None:
        """Returns when all queued work on all devices is done."""

    def check(self) -> None:
        """Raises if the last step's output or loss is not finite."""

    def weight_sums(self) -> list[float]:
        """For each device, the sum of the sizes of its trainable weights."""

    def peak_memory_mib(self) -> float | None:
        """Since it was last asked. None where the engine does not tell."""

    def begin_epoch(self, steps: int) -> None: ...

    def end_epoch(self, most_steps: int | None) -> Scores:
        """Also runs the validation data."""

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        """Time per operator while `run` runs, and a trace."""


class Engine(Protocol):
    """A subpackage named `<engine>_engine`."""

    PROCESS_PER_DEVICE: bool

    def load(self, request: Request) -> None:
        """Imports what `build` would, and runs nothing."""

    def build(self, request: Request) -> Workload: ...
