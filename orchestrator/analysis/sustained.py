"""Whether throughput holds up under long load."""

import itertools
import math
from statistics import fmean, median

from orchestrator.records.acceptance import Moment, Sustained
from orchestrator.records.trial import Trial

# In median differences between neighbouring stretches. One is about a standard deviation.
NOISE_ALLOWED, NOISE_BELOW_THE_BEST = 4, 6
MIN_LOOK_AHEAD = 4


def sustained(trials: list[Trial], attempts: list[Trial], margin: float) -> Sustained | None:
    """Of the trial that held up worst.

    A retake starts on cards that are hot already. If it follows an attempt that faded, it is
    therefore held against that attempt's start.
    """
    found = []
    for trial in trials:
        if trial.timing and trial.timing.stretches:
            earlier = [
                judged(_timeline(one), margin)
                for one in attempts
                if (one.id, one.unit) == (trial.id, trial.unit) and one.timing and one is not trial
            ]
            cold = [one.start for one in earlier if one.is_fading and one.change < -margin]
            found.append(judged(_timeline(trial), margin, max(cold, default=0)))
    return min(found, key=_worst_first, default=None)


def _timeline(trial: Trial) -> list[Moment]:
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
    return timeline


def judged(timeline: list[Moment], margin: float, least_start: float = 0) -> Sustained:
    """Against the first twentieth of the time, since bad cooling shows within a minute or two.

    It is judged with any pause at the start and without, and the worse verdict counts.
    """
    speeds = [one.throughput for one in timeline]
    # From neighbouring stretches, so that a drop does not pass for noise.
    noise = median([abs(a - b) for a, b in itertools.pairwise(speeds)] or [0])
    unpaused = _without_early_pauses(speeds, max(1, len(speeds) // 20), margin, noise)
    verdicts = (_verdict(timeline, own, margin, noise, least_start) for own in (speeds, unpaused))
    return min(verdicts, key=_worst_first)


def _worst_first(verdict: Sustained) -> tuple[bool, float]:
    return not verdict.is_fading, verdict.worst


def _verdict(
    timeline: list[Moment], speeds: list[float], margin: float, noise: float, least_start: float
) -> Sustained:
    first, size = max(1, len(timeline) // 20), max(1, len(timeline) // 10)
    start = max(least_start, fmean(speeds[:first]))
    tenths = [fmean(speeds[at : at + size]) for at in range(max(1, len(speeds) - size + 1))]
    allowed = max(margin * start, NOISE_ALLOWED * noise * math.sqrt(1 / first + 1 / size))
    return Sustained(
        timeline=timeline,
        start=start,
        change=tenths[-1] / start - 1,
        worst=min(tenths) / start - 1,
        is_fading=start - min(tenths) > allowed,
    )


def _without_early_pauses(
    speeds: list[float], first: int, margin: float, noise: float
) -> list[float]:
    """Leaves out the opening stretches that one soon after clearly beats, until `first` are kept.

    They do not show what the hardware could do at the start, and would hide a fade.
    """
    kept: list[float] = []
    for index, speed in enumerate(speeds):
        if len(kept) == first or index >= len(speeds) / 2:
            return kept + speeds[index:]
        best = max(speeds[index : index + max(MIN_LOOK_AHEAD, len(speeds) // 4)])
        if best - speed <= max(margin * best, NOISE_BELOW_THE_BEST * noise):
            kept.append(speed)
    return kept
