"""Whether throughput holds up under long load."""

import math
from statistics import fmean

from orchestrator.analysis.intervals import deviation
from orchestrator.records.acceptance import Moment, Sustained
from orchestrator.records.trial import Trial


def sustained(trials: list[Trial], margin: float) -> Sustained | None:
    """Of the trial that held up worst."""
    found = [_of(trial, margin) for trial in trials if trial.timing and trial.timing.stretches]
    return min(found, key=lambda one: one.change, default=None)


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
    size = max(1, len(timeline) // 5)
    first, last = ([one.throughput for one in part] for part in (timeline[:size], timeline[-size:]))
    noise = math.hypot(deviation(first), deviation(last)) / math.sqrt(size) if size > 1 else 0
    loss = fmean(first) - fmean(last)
    is_fading = loss > max(margin * fmean(first), 2 * noise)
    return Sustained(timeline=timeline, change=-loss / fmean(first), is_fading=is_fading)
