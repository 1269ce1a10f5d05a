"""Finds the highest concurrency that meets the limits."""

from __future__ import annotations

import math
from typing import Callable

GROWTH, MAX_CONCURRENCY = 4, 4096
# It ends when the highest that meets them and the lowest that does not are this close.
RESOLUTION = 1.1
# With less gain than this from one rung to the next, more users would only queue.
MIN_GAIN = 1.05


def highest_meeting(run_level: Callable[[int], float]) -> None:
    """`run_level` gives the throughput, or 0 for a miss.

    Every trial climbs the same ladder, so that most of their levels can be pooled.
    """
    low, high, before = 0, 1, 0.0
    while throughput := run_level(high):
        if high == MAX_CONCURRENCY or throughput < MIN_GAIN * before:
            return
        low, high, before = high, high * GROWTH, throughput
    while low and high > max(low + 1, low * RESOLUTION):
        middle = max(low + 1, min(high - 1, round(math.sqrt(low * high))))
        low, high = (middle, high) if run_level(middle) else (low, middle)
