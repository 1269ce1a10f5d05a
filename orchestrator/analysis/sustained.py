"""Whether throughput holds up under long load."""

import itertools
import math
from statistics import fmean, median, median_high

from orchestrator.core.workload_spec import Metric
from orchestrator.records.acceptance import Lag, Moment, Sustained
from orchestrator.records.findings import part
from orchestrator.records.trial import Trial

# In median differences between neighbouring intervals. One is about a standard deviation.
NOISE_ALLOWED, NOISE_BELOW_THE_BEST = 4, 6
MIN_LOOK_AHEAD = 4
MIN_LAG = 0.02


def sustained(
    trials: list[Trial], attempts: list[Trial], metric: Metric, margin: float
) -> Sustained | None:
    """Of the trial that held up worst.

    A retake starts on cards that are hot already. If it follows an attempt that degraded, it is
    therefore held against that attempt's start.
    """
    verdicts = []
    for trial in trials:
        if trial.timing and trial.timing.intervals:
            earlier = [
                judged(_timeline(attempt, metric), margin)
                for attempt in attempts
                if (attempt.id, attempt.target) == (trial.id, trial.target)
                and attempt.timing
                and attempt is not trial
            ]
            cold = [
                verdict.start
                for verdict in earlier
                if verdict.is_fading and verdict.change < -margin
            ]
            verdict = judged(_timeline(trial, metric), margin, max(cold, default=0))
            verdicts.append(verdict.model_copy(update={"lagging": _lagging(trial)}))
    return min(verdicts, key=lambda verdict: verdict.rank, default=None)


def _lagging(trial: Trial) -> list[Lag]:
    """By each rank's own time. Ranks that wait for each other show it only in their clocks."""
    assert trial.timing
    cards = {gpu.uuid: part(c.node, gpu.index) for c in trial.contexts for gpu in c.gpus}
    uuids = [uuid for allocation in trial.allocations for uuid in allocation.gpus]
    steps, own = [count for _, count in trial.timing.intervals], trial.timing.rank_seconds
    by_time = {
        uuid: [count / taken for count, taken in zip(steps, seconds, strict=False)]
        for uuid, seconds in zip(uuids, own if len(own) == len(uuids) else (), strict=False)
    }
    by_clock = {
        reading.uuid: [clock for clock, _ in reading.timeline if clock]
        for context in trial.contexts
        for reading in context.telemetry
    }
    for speeds in (by_time, by_clock):
        worst = {uuid: min(_tenths(series)) for uuid, series in speeds.items() if series}
        usual = median_high(worst.values() or [0])
        if lagging := [
            Lag(part=cards[uuid], deficit=1 - speed / usual)
            for uuid, speed in worst.items()
            if speed < (1 - MIN_LAG) * usual and uuid in cards
        ]:
            return lagging
    return []


def _tenths(speeds: list[float]) -> list[float]:
    """The mean of each stretch that is a tenth of the whole."""
    size = max(1, len(speeds) // 10)
    return [fmean(speeds[at : at + size]) for at in range(max(1, len(speeds) - size + 1))]


def _timeline(trial: Trial, metric: Metric) -> list[Moment]:
    assert trial.timing
    per_step = metric.speed(trial.values[metric.name]) * trial.timing.seconds_per_step
    readings = [gpu.timeline for context in trial.contexts for gpu in context.telemetry]
    timeline, elapsed = [], 0.0
    for index, (seconds, steps) in enumerate(trial.timing.intervals):
        now = [reading[index] for reading in readings if index < len(reading)]
        elapsed += seconds
        timeline.append(
            Moment(
                seconds=elapsed,
                throughput=per_step * steps / seconds,
                clock_mhz=min((clock for clock, _ in now if clock), default=None),
                temperature_c=max((heat for _, heat in now if heat), default=None),
            )
        )
    return timeline


def judged(timeline: list[Moment], margin: float, least_start: float = 0) -> Sustained:
    """Against the first twentieth of the time, since bad cooling shows within a minute or two.

    It is judged with any pause at the start and without, and the worse verdict counts.
    """
    speeds = [moment.throughput for moment in timeline]
    # From neighbouring intervals, so that a drop does not pass for noise.
    noise = median([abs(a - b) for a, b in itertools.pairwise(speeds)] or [0])
    unpaused = _without_early_pauses(speeds, max(1, len(speeds) // 20), margin, noise)
    verdicts = (
        _verdict(timeline, series, margin, noise, least_start) for series in (speeds, unpaused)
    )
    return min(verdicts, key=lambda verdict: verdict.rank)


def _verdict(
    timeline: list[Moment], speeds: list[float], margin: float, noise: float, least_start: float
) -> Sustained:
    first, size = max(1, len(timeline) // 20), max(1, len(timeline) // 10)
    start = max(least_start, fmean(speeds[:first]))
    tenths = _tenths(speeds)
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
    """Leaves out the opening intervals that one soon after clearly beats, until `first` are kept.

    They do not show what the hardware could do at the start, and would hide degradation.
    """
    kept: list[float] = []
    for index, speed in enumerate(speeds):
        if len(kept) == first or index >= len(speeds) / 2:
            return kept + speeds[index:]
        best = max(speeds[index : index + max(MIN_LOOK_AHEAD, len(speeds) // 4)])
        if best - speed <= max(margin * best, NOISE_BELOW_THE_BEST * noise):
            kept.append(speed)
    return kept
