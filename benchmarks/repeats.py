"""The trials that `repeats: auto` spends, against a fixed count with as narrow a worst interval."""

import bisect
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from interval_coverage import until_enough
from measuring import against

from orchestrator.analysis.intervals import WIDENING, half_width, students
from orchestrator.spec.job import TrialMeasure

# Of each of a sweep's cases.
NOISE = [0.005, 0.005, 0.005, 0.005, 0.05] * 10


def spent(measure: TrialMeasure, sweeps: int) -> tuple[float, int, float]:
    """Trials for a case by `auto`, and by the least fixed count that does as well as it does.

    Last, what that is: the half-width of a sweep's widest interval, on average.
    """
    draw = random.Random(0)

    def by_auto(noise: float) -> list[float]:
        return until_enough(lambda _: draw.gauss(1, noise), measure)

    def by_count(count: int, noise: float) -> float:
        return students([draw.gauss(1, noise) for _ in range(count)])

    auto = [list(map(by_auto, NOISE)) for _ in range(sweeps)]
    worst = fmean(max(half_width(values, measure) for values in sweep) for sweep in auto)

    def does_as_well(count: int) -> bool:
        return fmean(max(by_count(count, noise) for noise in NOISE) for _ in range(sweeps)) <= worst

    fixed = bisect.bisect(range(64), False, lo=5, key=does_as_well)
    return fmean(len(values) for sweep in auto for values in sweep), fixed, worst


def run(folder: Path) -> Iterator[str]:
    for measure in (TrialMeasure(max_repeats=1000), TrialMeasure()):
        auto, fixed, worst = spent(measure, 400)
        what = f"max_repeats {measure.max_repeats}, the worst within {WIDENING * worst:.1%}"
        yield against(what, auto, fixed, "trials a case", 0.5)
