"""How often the gate passes an unchanged fleet, and how often it passes a slower one."""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from interval_coverage import SHAPES
from support.simulated import Simulation, node

from orchestrator import compare
from orchestrator.analysis.merging import merge

LIMIT, BETWEEN_CARDS = 0.05, 0.015
CASES, RUNS = (1, 20, 200), 200
# The candidate's speed over the baseline's, by the case's batch size and the card's index.
Fault = Callable[[int, int], float]
FAULTS: dict[str, Fault] = {
    "unchanged": lambda batch, card: 1,
    "one case 6% slower": lambda batch, card: 0.94 if batch == 1 else 1,
    "one card 10% slower": lambda batch, card: 0.9 if card == 0 else 1,
}


@dataclass(frozen=True)
class Fleet:
    cases: int
    noise: float = 0.01
    shape: str = "normal"
    cards: int = 8
    repeats: int | str = "auto"
    placement: str = "each_kind"

    def outcome(self, fault: Fault, seed: int) -> str:
        """Of two runs of the real planner on the same simulated cards."""
        draw = random.Random(seed)
        speeds = [draw.gauss(100, 100 * BETWEEN_CARDS) for _ in range(self.cards)]
        job = (
            f"placement: {self.placement}\nmeasure: {{repeats: {self.repeats}}}\n"
            f"benchmarks: [{{model: vgg11, batch_size: {list(range(1, self.cases + 1))}}}]"
        )

        def run(change: Fault) -> Any:
            def behave(trial: Any) -> tuple[str, float, float]:
                card = int(trial.target[0].gpus[0].rpartition("-")[2])
                speed = speeds[card] * change(trial.planned.case.batch_size, card)
                return (
                    "ok",
                    speed * (1 + self.noise * SHAPES[self.shape](draw)),
                    draw.uniform(8, 12),
                )

            nodes = [node(gpus=self.cards, cores=self.cards)]
            return Simulation(job, nodes, behave, draw.getrandbits(32)).report()

        both = merge({"before": run(FAULTS["unchanged"]), "after": run(fault)}, keep_apart=True)
        gate = compare(both, fail_if_slower=LIMIT).gate
        assert gate
        return gate.outcome

    def outcomes(self, fault: Fault, runs: int) -> Counter[str]:
        return Counter(self.outcome(fault, seed) for seed in range(runs))


def run(folder: Path) -> Iterator[str]:
    def passes(fleet: Fleet, fault: str) -> str:
        return f"{fleet.outcomes(FAULTS[fault], RUNS)['passed'] / RUNS:.1%}"

    for noise, repeats in ((0.01, "auto"), (0.02, "auto"), (0.02, 5)):
        shares = (passes(Fleet(cases, noise, repeats=repeats), "unchanged") for cases in CASES)
        yield f"unchanged, {noise:.0%} noise, repeats {repeats}, {CASES} cases: {', '.join(shares)}"
    for fault in list(FAULTS)[1:]:
        shares = (passes(Fleet(cases), fault) for cases in CASES[:2])
        yield f"{fault}, 1% noise, {CASES[:2]} cases: {', '.join(shares)}"
