"""How often the 95% interval holds the true mean, with the stopping rule in the loop."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

from orchestrator.analysis.intervals import estimate, trials_wanted
from orchestrator.spec.job import TrialMeasure

Noise = Callable[[random.Random], float]
# Each has mean 0 and standard deviation 1. A trial can be slowed, but not sped up.
SHAPES: dict[str, Noise] = {
    "normal": lambda draw: draw.gauss(0, 1),
    "skewed": lambda draw: 1 - draw.expovariate(1),
}


def until_enough(trial: Callable[[int], float], measure: TrialMeasure) -> list[float]:
    values: list[float] = []
    while len(values) < (wanted := trials_wanted(values, measure)):
        values += map(trial, range(len(values), wanted))
    return values


def simulate(
    noise: Noise,
    level: float,
    runs: int,
    cards: int = 1,
    between_cards: float = 0,
    repeats: int | None = None,
) -> tuple[float, float]:
    """The share of intervals that cover the truth, and the mean number of trials."""
    draw, measure = random.Random(1), TrialMeasure(repeats=repeats or "auto")
    effects: list[float] = []
    covered = spent = 0
    for _ in range(runs):
        effects[:] = [draw.gauss(0, between_cards) for _ in range(cards)]
        values = until_enough(lambda n: 1 + effects[n % cards] + level * noise(draw), measure)
        baseline = estimate(values, [str(n % cards) for n in range(len(values))], measure)
        covered += (
            baseline.low is not None
            and baseline.high is not None
            and baseline.low <= 1 <= baseline.high
        )
        spent += len(values)
    return covered / runs, spent / runs


def run(folder: Path) -> Iterator[str]:
    for level in (0.003, 0.01, 0.02, 0.03, 0.05):
        for name, noise in SHAPES.items():
            share, trials = simulate(noise, level, 20_000)
            yield f"{level:.1%} {name} noise: covers {share:.1%}, in {trials:.1f} trials"
    for repeats in (2, 3, 5, 10, 20):
        for name, noise in SHAPES.items():
            share, _ = simulate(noise, 0.02, 20_000, repeats=repeats)
            yield f"{repeats} repeats, {name} noise: covers {share:.1%}"
