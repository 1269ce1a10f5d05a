"""Whether throughput holds up under long load."""

import itertools
import math
from statistics import fmean, median

from orchestrator.records.acceptance import Moment, Sustained
from orchestrator.records.trial import Trial

NOISE_ALLOWED = 4


def sustained(trials: list[Trial], margin: float) -> Sustained | None:
    """Of the trial that held up worst."""
    found = [_of(trial, margin) for trial in trials if trial.timing and trial.timing.stretches]
    return min(found, key=lambda one: one.worst, default=None)


def _of(trial: Trial, margin: float) -> Sustained:
    assert trial.timing
    readings = [gpu.timeline for place in trial.places for gpu in place.telemetry]
    timeline, elapsed = [], 0.0
    for index, (seconds, samples) in enumerate(trial.timing.stretches):
        now = [own[index] for own in readings if index < len(own)]
        elapsed += seconds
        timeline.append(
            Moment(
                seconds=elapsed,
                throughput=samples / seconds,
                clock_mhz=min((clock for clock, _ in now if clock), default=None),
                temperature_c=max((heat for _, heat in now if heat), default=None),
            )
        )
    return judged(timeline, margin)


def judged(timeline: list[Moment], margin: float) -> Sustained:
    """Against the first twentieth of the time, since bad cooling shows within a minute or two."""
    speeds = [one.throughput for one in timeline]
    first, size = max(1, len(speeds) // 20), max(1, len(speeds) // 10)
    start = fmean(speeds[:first])
    tenths = [fmean(speeds[at : at + size]) for at in range(len(speeds) - size + 1)]
    # From neighbouring stretches, so that a drop does not pass for noise.
    noise = median([abs(a - b) for a, b in itertools.pairwise(speeds)] or [0])
    allowed = max(margin * start, NOISE_ALLOWED * noise * math.sqrt(1 / first + 1 / size))
    return Sustained(
        timeline=timeline,
        change=tenths[-1] / start - 1,
        worst=min(tenths) / start - 1,
        is_fading=start - min(tenths) > allowed,
    )
