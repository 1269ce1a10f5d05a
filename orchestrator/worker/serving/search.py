"""Finds the highest concurrency that meets the limits."""

from __future__ import annotations

import math
from typing import Callable

GROWTH, MAX_CONCURRENCY = 4, 4096
# It ends when the highest that meets them and the lowest that does not are this close.
RESOLUTION = 1.1


def highest_meeting(run_level: Callable[[int], bool]) -> None:
    """Every trial climbs the same ladder, so that most of their levels can be pooled."""
    low, high = 0, 1
    while run_level(high):
        if high == MAX_CONCURRENCY:
            return
        low, high = high, high * GROWTH
    while low and high > max(low + 1, low * RESOLUTION):
        middle = max(low + 1, min(high - 1, round(math.sqrt(low * high))))
        low, high = (middle, high) if run_level(middle) else (low, middle)
