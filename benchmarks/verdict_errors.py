"""How often `compare` calls equal hardware different, and how often it finds a real gain."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from orchestrator.analysis.compare import verdict_of
from orchestrator.analysis.intervals import estimate
from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.speedup import speedup
from orchestrator.core.case import Case
from orchestrator.records.estimate import MetricEstimate
from orchestrator.records.result import Result
from orchestrator.spec.job import TrialMeasure
from orchestrator.workloads import DEFAULT_MODE, WORKLOADS

CARDS, CASES, BETWEEN_CARDS, BETWEEN_TRIALS = 8, 20, 0.015, 0.005
_MEASURE = TrialMeasure()
_BLANK = Result(
    id="",
    case=Case(mode=DEFAULT_MODE, engine="mxnet"),
    workload=WORKLOADS[DEFAULT_MODE].spec,
    measure=_MEASURE,
    hardware=None,
    node=None,
    gpus=None,
    weight=1,
    required=False,
    whole_node=False,
    status="ok",
)


def _side(draw: random.Random, name: str, speed: float, trials: int) -> list[Result]:
    """As the planner places them: each of a case's trials on another card."""
    effects = {f"{name}{card}": draw.gauss(speed, speed * BETWEEN_CARDS) for card in range(CARDS)}
    results = []
    for _ in range(CASES):
        cards = draw.sample(list(effects), trials)
        values = [effects[card] * draw.gauss(1, BETWEEN_TRIALS) for card in cards]
        figure = asdict(estimate(values, cards, _MEASURE))
        figures: dict[str, Any] = {
            "metrics": {"throughput": MetricEstimate(**figure, unit="", higher_is_better=True)},
            "trial_speeds": {card: [value] for card, value in zip(cards, values, strict=True)},
        }
        results.append(replace(_BLANK, **figures, trials=trials, targets=trials))
    return results


def pairs(draw: random.Random, gain: float, trials: int) -> list[Pair]:
    return list(zip(_side(draw, "a", 1, trials), _side(draw, "b", 1 + gain, trials), strict=True))


def verdicts(gain: float, trials: int, runs: int) -> dict[str, float]:
    draw = random.Random(1)
    counts = Counter(
        verdict_of(speedup(pairs(draw, gain, trials)).estimate(), 0.02) for _ in range(runs)
    )
    return {
        verdict: counts[verdict] / runs for verdict in ("faster", "slower", "same", "undecided")
    }


def run(folder: Path) -> Iterator[str]:
    for gain in (0, 0.05):
        shares = (f"{verdict} {share:.1%}" for verdict, share in verdicts(gain, 5, 5000).items())
        yield f"gain {gain:.0%}: {', '.join(shares)}"
