"""Fills a device's memory with a pattern, and then reads it all back. Its work is those bytes.

Each word holds its own address, flipped by the pattern, so that a wrong address line shows too.
"""

from __future__ import annotations

from typing import Any

import torch

from ..failures import CaseError, WrongResultError
from ..request import Request
from ..torch_engine.microbenchmark import Microbenchmark

# Each bit is 0 and 1, beside an equal bit and beside an unequal one.
PATTERNS = (0, -1, 0x5555555555555555, ~0x5555555555555555)
WORD_BYTES, ROW_WORDS = 8, 2**16
BLOCK_BYTES = {"cuda": 256 * 2**20, "cpu": 16 * 2**20}
CPU_BYTES = 256 * 2**20
# For the check's own two blocks, and for the libraries.
SPARE_BYTES = 768 * 2**20
MIN_FREE_SHARE = 0.8


class MemoryTest(Microbenchmark):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        device, block_bytes = self.device, BLOCK_BYTES[self.device.type]
        on_gpu = device.type == "cuda"
        room = _room_on(device) if on_gpu else CPU_BYTES
        count, rows = max(1, room // block_bytes), block_bytes // WORD_BYTES // ROW_WORDS
        self.work = count * block_bytes * request.ranks
        self._expected = torch.empty(rows, ROW_WORDS, dtype=torch.int64, device=device)
        self.blocks = [torch.empty_like(self._expected) for _ in range(count)]
        self._columns = torch.arange(ROW_WORDS, device=device)
        self._starts = ROW_WORDS * torch.arange(count * rows, device=device).view(count, rows, 1)
        self._is_wrong = torch.zeros((), dtype=torch.bool, device=device)

    def step(self) -> None:
        starts = self._starts ^ PATTERNS[self._turns % len(PATTERNS)]
        self._turns += 1
        self.write(starts)
        for block, start in zip(self.blocks, starts):
            torch.bitwise_xor(self._columns, start, out=self._expected)
            self._is_wrong |= (block != self._expected).any()

    def write(self, starts: Any) -> None:
        for block, start in zip(self.blocks, starts):
            torch.bitwise_xor(self._columns, start, out=block)

    def verify(self) -> None:
        while self._turns < len(PATTERNS):
            self.step()
        if self._is_wrong:
            raise WrongResultError("its memory gave back other bits than were written")


def _room_on(device: Any) -> int:
    free, total = torch.cuda.mem_get_info(device)
    if free < MIN_FREE_SHARE * total:
        raise CaseError(f"only {free / total:.0%} of the GPU's memory is free; stop what uses it")
    return int(free - SPARE_BYTES)


def build(request: Request) -> MemoryTest:
    return MemoryTest(request)
