"""How long a GPU really works, from the starts and ends of its kernels and copies."""

from __future__ import annotations

import math
import traceback
from typing import Callable, Iterable

from torch import profiler
from torch.autograd import DeviceType


def busy_seconds(run: Callable[[], object]) -> float | None:
    """None where kernels cannot be traced. Tracing slows the host, and hardly the kernels."""
    recording = profiler.profile(activities=[profiler.ProfilerActivity.CUDA])
    try:
        recording.start()
    except (RuntimeError, AssertionError):
        traceback.print_exc()
        run()  # the other ranks do
        return None
    run()
    recording.stop()
    microseconds = covered(
        (event.time_range.start, event.time_range.end)
        for event in recording.events()
        if event.device_type == DeviceType.CUDA and not getattr(event, "is_user_annotation", False)
    )
    return microseconds / 1e6 or None


def covered(spans: Iterable[tuple[float, float]]) -> float:
    """Streams overlap, so a moment counts once however many spans have it."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
