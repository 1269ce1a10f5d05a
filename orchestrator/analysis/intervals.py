"""95% intervals for a mean, and the rule that says when there are enough trials.

Stopping as soon as Student's interval looks narrow favours lucky streaks, and the interval
then covers too rarely. Stein's takes its spread from the first trials alone, which makes it
right wherever the run stops. The wider of the two is used, so that trouble in later trials
still shows.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean

from orchestrator.records.result import Estimate
from orchestrator.spec.job import TrialMeasure

FIRST_STAGE = 5
MOST_BATCHES = 10


@cache
def t_quantile(degrees: float, confidence: float = 0.95) -> float:
    from scipy.special import stdtrit  # half a second, which a run's start need not wait for

    return float(stdtrit(degrees, (1 + confidence) / 2))


def deviation(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (len(values) - 1))


def _reach(values: Sequence[float]) -> float:
    """Student's half-width, times the square root of the count."""
    return t_quantile(len(values) - 1) * deviation(values)


def batch_of(number: int, measure: TrialMeasure) -> int:
    """A trial is a batch of its own, unless the job fixes more repeats than there are batches."""
    if measure.repeats == "auto":
        return number
    return number * MOST_BATCHES // max(MOST_BATCHES, measure.repeats)


def half_width(values: Sequence[float], measure: TrialMeasure) -> float:
    """For two or more trials, in the order in which they were started."""
    reach = _reach(values)
    if measure.repeats == "auto":
        reach = max(reach, _reach(values[:FIRST_STAGE]))
    elif (count := len(values)) > MOST_BATCHES:
        # Trials of a batch may share a parent's luck, so it is at least that of the batches.
        batches = [str(index * MOST_BATCHES // count) for index in range(count)]
        means = list(unit_means(values, batches).values())
        reach = max(reach, _reach(means) * math.sqrt(count / MOST_BATCHES))
    return reach / math.sqrt(len(values))


def trials_wanted(values: Sequence[float], measure: TrialMeasure) -> int:
    """How many trials a result should have in all, given those that it has."""
    if measure.repeats != "auto":
        return measure.repeats
    if len(values) < FIRST_STAGE:
        return min(FIRST_STAGE, measure.max_repeats)
    allowed = measure.tolerance * fmean(values)
    if half_width(values, measure) <= allowed:
        return len(values)
    stein = math.ceil((_reach(values[:FIRST_STAGE]) / allowed) ** 2)
    return min(measure.max_repeats, max(stein, len(values) + 1))


def unit_means(values: Sequence[float], units: Sequence[str]) -> dict[str, float]:
    by_unit = defaultdict(list)
    for value, unit in zip(values, units, strict=True):
        by_unit[unit].append(value)
    return {unit: fmean(own) for unit, own in by_unit.items()}


def estimate(values: Sequence[float], units: Sequence[str], measure: TrialMeasure) -> Estimate:
    """Each unit (a device, or a group of them) counts once, however many trials it ran.

    Trials on one card share that card's luck, so they say less about its kind than they seem to.
    """
    means = list(unit_means(values, units).values())
    mean = fmean(means)
    if len(values) < 2:
        return Estimate(mean=mean)
    half = half_width(values, measure)
    if len(means) > 1:
        half = max(half, _reach(means) / math.sqrt(len(means)))
    return Estimate(mean=mean, low=max(0.0, mean - half), high=mean + half)
