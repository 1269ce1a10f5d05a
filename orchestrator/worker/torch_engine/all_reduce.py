"""The model `all_reduce`: one message summed over all ranks, and nothing computed."""

from __future__ import annotations

from typing import Any, Callable

import torch

from ..failures import CaseError
from ..request import Request
from ..workload import Scores
from . import distributed, profiler
from .devices import configure, versions, wait


class AllReduce:
    steps_per_epoch = data_wait = None

    def __init__(self, request: Request) -> None:
        self._request, self._device = request, configure(request)
        distributed.join(request)
        # Zeros, since any other values would grow with each sum. Links do not compress.
        self._message = torch.zeros(max(1, request.message_size // 4), device=self._device)

    def describe(self) -> dict[str, Any]:
        ranks = self._request.ranks
        return {
            "api": None,
            "parameters": 0,
            "input_shapes": [self._message.shape],
            "output_shapes": [self._message.shape],
            # What passes each link, whatever the number of ranks: NCCL's bus bandwidth.
            "bytes_per_step": 4 * self._message.numel() * 2 * (ranks - 1) // ranks,
            "transports": distributed.transports(self._request),
            "versions": versions(self._request),
        }

    def step(self) -> None:
        torch.distributed.all_reduce(self._message)

    def wait(self) -> None:
        wait(self._device)

    def check(self) -> None:
        ranks = self._request.ranks
        self._message.fill_(self._request.rank + 1)
        self.step()
        if (self._message != ranks * (ranks + 1) / 2).any():
            raise CaseError("the all-reduce gave a wrong sum")
        self._message.zero_()

    def weight_sums(self) -> list[float]:
        return []

    def peak_memory_mib(self) -> float | None:
        return None

    def begin_epoch(self, steps: int) -> None:
        raise CaseError("an all-reduce has no epochs")

    def end_epoch(self, most_steps: int | None) -> Scores:
        raise CaseError("an all-reduce has no epochs")

    def profile(self, run: Callable[[], object]) -> dict[str, Any]:
        return profiler.profile(run, self._request.device == "gpu")
