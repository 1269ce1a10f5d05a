"""What an engine gives the timing loop."""

from __future__ import annotations

from typing import Any, Callable, Protocol

from .request import Request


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

    def begin_epoch(self, steps: int) -> None: ...

    def end_epoch(self, most_steps: int | None) -> dict[str, float | None]:
        """The epoch's loss and accuracy, and the accuracy on validation data."""

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        """Time per operator while `run` runs, and a trace."""


class Engine(Protocol):
    """A subpackage named `<engine>_engine`."""

    def build(self, request: Request) -> Workload: ...
