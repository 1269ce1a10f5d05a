"""A matrix product or a copy, timed by hand. It prints TFLOP/s or GB/s.

Usage: python kernel.py gemm SIZE DTYPE, or python kernel.py memory_bandwidth BYTES
"""

import sys

import torch
from loop import seconds_per_step

if __name__ == "__main__":
    mode, size = sys.argv[1], int(sys.argv[2])
    if mode == "gemm":
        left, right = (torch.randn(size, size).to(getattr(torch, sys.argv[3])) for _ in range(2))
        product = torch.empty_like(left)
        seconds = seconds_per_step(lambda: torch.mm(left, right.T, out=product), list, 1.5, 2)
        print(2 * size**3 / seconds / 1e12)
    else:
        source, target = torch.randn(size // 4), torch.zeros(size // 4)
        print(2 * size / seconds_per_step(lambda: target.copy_(source), list, 1.5, 2) / 1e9)
