"""95% intervals for a mean, and the rule that says when there are enough trials.

Stopping as soon as Student's interval looks narrow favours chance streaks, and the interval
then covers too rarely. Stein's takes its spread from the first trials alone, which makes it
right wherever the run stops. The wider of the two is used, so that trouble in later trials
still shows.

A trial can be slowed but not sped up, so a few trials often miss the rare slow ones. Their mean
is then too good and their spread too small. So the interval reaches further on the slow side.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import cache
from statistics import fmean

from orchestrator.records.estimate import Estimate
from orchestrator.spec.job import TrialMeasure

FIRST_STAGE = 5
# The slow side of an interval, in half-widths of Student's. With five trials and exponential
# noise it covers 94.3%, where a symmetric one covers 88%. See benchmarks/interval_coverage.py.
SLOW_SIDE = 1.6
# The whole interval's width over Student's.
WIDENING = (1 + SLOW_SIDE) / 2
# The chance of any false alarm, where many things are tested at once.
FALSE_ALARMS = 0.05
# From the median size of normal errors to their standard deviation.
MAD_TO_STDEV = 1.4826


@cache
def t_quantile(dof: float, confidence: float = 0.95) -> float:
    from scipy.special import stdtrit  # half a second, which a run's start need not wait for

    return float(stdtrit(dof, (1 + confidence) / 2))


def stdev(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


def _t_times_stdev(values: Sequence[float]) -> float:
    """Student's half-width, times the square root of the count."""
    return t_quantile(len(values) - 1) * stdev(values)


def students(values: Sequence[float]) -> float:
    """The half-width of Student's interval for their mean."""
    return _t_times_stdev(values) / math.sqrt(len(values))


def half_width(values: Sequence[float], measure: TrialMeasure) -> float:
    """The symmetric half-width, for two or more trials in the order in which they started."""
    scaled = _t_times_stdev(values)
    if measure.repeats == "auto":
        scaled = max(scaled, _t_times_stdev(values[:FIRST_STAGE]))
    return scaled / math.sqrt(len(values))


def trials_wanted(values: Sequence[float], measure: TrialMeasure) -> int:
    """How many trials a result should have in all, given those that it has."""
    if measure.repeats != "auto":
        return measure.repeats
    if len(values) < FIRST_STAGE:
        return min(FIRST_STAGE, measure.max_repeats)
    allowed = measure.tolerance * fmean(values) / WIDENING
    if half_width(values, measure) <= allowed:
        return len(values)
    stein = math.ceil((_t_times_stdev(values[:FIRST_STAGE]) / allowed) ** 2)
    return min(measure.max_repeats, max(stein, len(values) + 1))


def _means(values: Sequence[float], groups: Sequence[Hashable]) -> list[float]:
    by_group = defaultdict(list)
    for value, group in zip(values, groups, strict=True):
        by_group[group].append(value)
    return list(map(fmean, by_group.values()))


def mean_of_targets(values: Sequence[float], targets: Sequence[str]) -> float:
    """Each target (a device, or a group of them) counts once, however many trials it ran."""
    return fmean(_means(values, targets)) if values[1:] else values[0]


def estimate(
    values: Sequence[float],
    targets: Sequence[str],
    measure: TrialMeasure,
    higher_is_better: bool = True,
) -> Estimate:
    """The mean of the targets, with its interval.

    Trials on one card share that card's random effect, so they say less about its kind than they
    seem to.
    """
    if len(values) < 2:
        return Estimate(values[0])
    means = _means(values, targets)
    mean = fmean(means)
    half = half_width(values, measure)
    if len(means) > 1:
        half = max(half, students(means))
    below, above = (SLOW_SIDE, 1) if higher_is_better else (1, SLOW_SIDE)
    return Estimate(mean, max(0.0, mean - below * half), mean + above * half)


def ratio(top: Estimate, bottom: Estimate) -> Estimate:
    """Fieller's interval, with each side's own half-width standing for its t times its error."""
    mean = top.mean / bottom.mean
    if top.spread is None or bottom.spread is None or bottom.spread >= 1:
        return Estimate(mean)
    a, b = top.spread**2, bottom.spread**2
    half = math.sqrt(a + b - a * b)
    return Estimate(
        mean=mean, low=max(0.0, mean * (1 - half) / (1 - b)), high=mean * (1 + half) / (1 - b)
    )
