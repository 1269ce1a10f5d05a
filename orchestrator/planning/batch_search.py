"""Finds the fastest batch that fits in memory and answers in time, in few trials.

A step's time, its latency and its memory each grow about linearly with the batch. So two trials
predict where the limits lie, and how much a larger batch could gain. Where a prediction proves
wrong, the search bisects.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from orchestrator.core.workload_spec import Search
from orchestrator.records.trial import Trial

FIRST_BATCH = 8
MAX_GROWTH = 16
# Another trial must promise at least this much more throughput.
MIN_GAIN = 0.015
# Batches that differ by less than this factor leave no room for a peak between them.
MIN_GAP = 1.5
MAX_TRIALS = 16
# A trial is taken again if a smaller batch gave this many times its throughput.
ODDLY_SLOW = 1.1
# No larger batch is tried, since a step this long has nothing left to spread its overhead over.
MAX_STEP_SECONDS = 10.0
# What tensors can have of a card, as a share less some MiB: as is likely, and at the very most.
# The driver and the CUDA context take the MiB, and the allocator loses the rest.
USABLE_MEMORY = ((0.98, 1200), (1.0, 800))
# The trials that count must keep within the limit too, and they are noisy.
LATENCY_MARGIN = 0.995


class Probe(NamedTuple):
    batch: int
    # Of a step. None if it gave no figure.
    seconds: float | None = None
    latency_ms: float | None = None
    memory_mib: float | None = None
    # Whether it gave none for another reason than memory.
    went_wrong: bool = False

    @classmethod
    def of(cls, trial: Trial) -> "Probe":
        assert trial.sizing
        if not (timing := trial.timing):
            return cls(trial.sizing.batch, went_wrong=trial.status != "out_of_memory")
        latency = timing.latency_ms.p99 if timing.latency_ms else None
        return cls(trial.sizing.batch, timing.seconds_per_step, latency, timing.peak_memory_mib)

    @property
    def rate(self) -> float:
        return self.batch / self.seconds if self.seconds else 0


def best_batch(probes: Sequence[Probe], limits: Search) -> int:
    """With none that will do, the smallest, whose trials then show what is wrong."""
    good = [probe for probe in probes if _will_do(probe, limits)]
    return max(good, key=lambda probe: probe.rate).batch if good else min(p.batch for p in probes)


def next_batch(probes: Sequence[Probe], limits: Search) -> int | None:
    """None when the search is over."""
    if not probes:
        return FIRST_BATCH
    if _is_in_doubt(probes, limits):
        return probes[-1].batch
    # Of two trials at one batch, the better stands: a trial can be slowed but not sped up.
    by_batch = {probe.batch: probe for probe in sorted(probes, key=lambda probe: probe.rate)}
    tried = [by_batch[batch] for batch in sorted(by_batch)]
    good = [probe for probe in tried if _will_do(probe, limits)]
    if not good:
        return None if tried[0].batch == 1 else 1
    if len(tried) >= MAX_TRIALS:
        return None
    return _larger(good, tried, limits) or _between(good, tried)


def _is_in_doubt(probes: Sequence[Probe], limits: Search) -> bool:
    """Whether the last may have been an accident, which would bound the search for good."""
    *earlier, last = probes
    if any(probe.batch == last.batch for probe in earlier):
        return False
    if last.seconds is None:
        return last.went_wrong
    smaller = [probe.rate for probe in earlier if probe.batch < last.batch]
    return max(smaller) > ODDLY_SLOW * last.rate if smaller else not _will_do(last, limits)


def _will_do(probe: Probe, limits: Search) -> bool:
    limit = (limits.max_latency_ms or math.inf) * LATENCY_MARGIN
    return probe.seconds is not None and (probe.latency_ms or 0) <= limit


def _larger(good: list[Probe], tried: list[Probe], limits: Search) -> int | None:
    """A batch above the largest that will do, if one promises a gain."""
    largest = good[-1]
    above = [probe for probe in tried if probe.batch > largest.batch]
    ceiling = float(above[0].batch - 1) if above else math.inf
    # A trial that was too slow still shows how time grows. Points that are close show only noise.
    others = [probe for probe in above[:1] if probe.seconds] or good[:-1]
    far = [probe for probe in others if probe.batch * MIN_GAP <= largest.batch]
    if not others:
        wanted = math.sqrt(largest.batch * (ceiling + 1)) if above else largest.batch * FIRST_BATCH
        return _tidy(wanted, largest.batch)

    other = (far or others)[-1]
    latency = limits.max_latency_ms and limits.max_latency_ms * LATENCY_MARGIN**2
    for share, reserved in USABLE_MEMORY:
        memory = limits.memory_mib and share * limits.memory_mib - reserved
        predicted = min(
            _reaches(largest, other, lambda probe: probe.memory_mib, memory),
            _reaches(largest, other, lambda probe: probe.latency_ms, latency),
            _reaches(largest, other, lambda probe: probe.seconds, MAX_STEP_SECONDS),
        )
        reach = min(predicted, ceiling, largest.batch * MAX_GROWTH)
        if _rate_at(reach, largest, other) < (1 + MIN_GAIN) * max(probe.rate for probe in good):
            continue
        if predicted > ceiling:  # it ran into a limit that the line did not show
            reach = math.sqrt(largest.batch * (ceiling + 1))
        if batch := _tidy(reach, largest.batch):
            return batch
    return None


def _between(good: list[Probe], tried: list[Probe]) -> int | None:
    """Throughput may peak and then fall, as caches or workspaces run out."""
    best = max(good, key=lambda probe: probe.rate)
    promises = []
    for index, (low, high) in enumerate(itertools.pairwise(good)):
        middle = _tidy(math.sqrt(low.batch * high.batch), low.batch)
        if best in (low, high) and middle and high.batch > MIN_GAP * low.batch:
            if index:
                promises.append((_rate_at(middle, low, good[index - 1]), middle))
            elif high.rate < MIN_GAP * low.rate and high is good[-1]:
                promises.append((math.inf, middle))
    if (
        best is good[0]
        and best.batch > 1
        and good[1:]
        and good[1].rate < best.rate / (1 + MIN_GAIN)
    ):
        promises.append((math.inf, max(1, best.batch // 4)))
    known = {probe.batch for probe in tried}
    promise, batch = max((one for one in promises if one[1] not in known), default=(0, None))
    return batch if promise > (1 + MIN_GAIN) * best.rate else None


def _reaches(
    a: Probe, b: Probe, field: Callable[[Probe], float | None], limit: float | None
) -> float:
    """The batch at which the line through two probes gets to the limit."""
    at_a, at_b = field(a), field(b)
    if not (limit and at_a and at_b) or (slope := (at_a - at_b) / (a.batch - b.batch)) <= 0:
        return math.inf
    return a.batch + (limit - at_a) / slope


def _rate_at(batch: float, a: Probe, b: Probe) -> float:
    """On the line through two probes' step times."""
    assert a.seconds
    assert b.seconds
    slope = max(0, (a.seconds - b.seconds) / (a.batch - b.batch))
    return batch / (a.seconds + slope * max(0, batch - a.batch))


def _tidy(batch: float, above: int) -> int | None:
    """Rounded down by under 2%, to a multiple of a power of two, which kernels prefer."""
    step = 2 ** max(0, int(math.log2(max(1, batch))) - 6)
    tidy = max(int(batch // step * step), round(batch) if batch < above + 1 else 0)
    return tidy if tidy > above else None
