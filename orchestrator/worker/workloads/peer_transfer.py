"""Copies from one GPU to another, and then back. Its work is the bytes that cross the link."""

from __future__ import annotations

from typing import Any

import torch

from ..request import Request
from ..torch_engine import devices
from ..torch_engine.microbenchmark import Copy


class PeerCopy(Copy):
    """PyTorch orders a copy after all work on both its devices, so the two ways take turns."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._peer = torch.device(self.device.type, 1)
        for source, target in ((self.device, self._peer), (self._peer, self.device)):
            self.add_route(self.buffers(source), self.buffers(target))
        self.work = 2 * self.bytes

    def synchronize(self) -> None:
        super().synchronize()
        devices.synchronize(self._peer)

    def describe(self) -> dict[str, Any]:
        is_direct = self.device.type == "cuda" and torch.cuda.can_device_access_peer(0, 1)
        return {**super().describe(), "transports": ["P2P" if is_direct else "host memory"]}


def build(request: Request) -> PeerCopy:
    return PeerCopy(request)
