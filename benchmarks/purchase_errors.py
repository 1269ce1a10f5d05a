"""How often a cost's interval holds the truth, and how often equal offers get a winner.

Each comparison is of two runs of the real planner on simulated cards.
"""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from support import buying
from support.simulated import Simulation

from orchestrator.planning.schedule import Assignment

BETWEEN_CARDS, BETWEEN_TRIALS = 0.015, 0.02
# An H100's speed, where an A100's is 100. It then needs 0.75 / 2.5 + 0.25 / 1.25 = 0.5 cards.
SPEEDS = {"vgg11": 250, "vgg13": 125}
PRICES = "lifetime_years: 1\nhardware: [{name: A100, price: 10000}, {name: H100, price: 20000}]"
# On A100s these take 750,000 and 250,000 cards: so many that whole servers do not matter.
RATES = "rates: {chat: 75000000, finetune: 25000000}"


class Setting(NamedTuple):
    cards: int
    is_skewed: bool
    # How many equally good batch sizes the H100 may choose from. The A100 has one.
    ways: int = 1
    by_rates: bool = False


SETTINGS = [
    Setting(cards, is_skewed, ways, by_rates)
    for cards, ways, by_rates in (
        (8, 1, False),
        (2, 1, False),
        (8, 6, False),
        (8, 1, True),
        (1, 6, True),
    )
    for is_skewed in (False, True)
]


def _simulated(card: str, setting: Setting, draw: random.Random) -> Simulation:
    # One card says that it speaks only for itself, so it is held against its own speed.
    spread = BETWEEN_CARDS if setting.cards > 1 else 0
    effects = [draw.gauss(1, spread) for _ in range(setting.cards)]

    def behave(assignment: Assignment) -> tuple[str, float, float]:
        speed = SPEEDS[assignment.planned.case.params["model"]] if card == "H100" else 100
        noise = 1 - draw.expovariate(1) if setting.is_skewed else draw.gauss(0, 1)
        effect = effects[int(assignment.target[0].gpus[0].rpartition("-")[2])]
        return "ok", speed * effect * (1 + BETWEEN_TRIALS * noise), 1

    # Sizes of its own, so that neither job is a part of the other.
    sizes = list(range(2, 2 + setting.ways)) if card == "H100" else 1
    job = f"""
    defaults: {{batch_size: {sizes}}}
    benchmarks: [{{name: chat, model: vgg11, weight: 3}}, {{name: finetune, model: vgg13}}]
    measure: {{repeats: 5}}
    """
    return buying.run(card, 0, job, gpus=setting.cards, behave=behave, seed=draw.randrange(10**9))


def rates(setting: Setting, count: int) -> tuple[float, float]:
    """The share of intervals that cover the truth, and of comparisons that have a winner."""
    draw, covered, won = random.Random(1), 0, 0
    truth = 10_000 * (1_000_000 if setting.by_rates else 1)
    for _ in range(count):
        runs = [_simulated(card, setting, draw) for card in ("A100", "H100")]
        # With next to no margin, only the interval stands between noise and a winner.
        decided = buying.decide(runs, PRICES, RATES if setting.by_rates else None, margin=1e-9)
        cost = buying.offers(decided)["H100"].yearly_cost
        covered += cost.low <= truth <= cost.high
        won += decided.recommendation is not None
    return covered / count, won / count


def run(folder: Path) -> Iterator[str]:
    for setting in SETTINGS:
        covered, won = rates(setting, 1000)
        yield f"{setting}: covered {covered:.1%}, a winner {won:.1%}"
