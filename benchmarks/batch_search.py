"""`batch_size: auto` against a sweep by powers of two, on simulated cards and the real planner."""

import math
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from support.simulated import Simulation, case_of, node

SHAPES = ("saturating", "host-bound", "decode", "peaked", "latency limit", "hidden memory")
# Powers of two, up to this one. A sweep stops at the first that does not fit.
MAX_POWER = 14
NOISE = 0.005


class Card(NamedTuple):
    shape: str
    # A step takes a fixed time and a time for each sample. These are equal at the `knee`.
    knee: float
    seconds_each: float
    largest: int
    memory_mib: int
    # The share of the memory that the weights take.
    weights: float
    max_latency: float | None

    def seconds(self, batch: int) -> float:
        if self.shape == "host-bound":
            return self.seconds_each * max(self.knee, batch)
        # Beyond a point, each doubling of the batch costs 8%.
        beyond = max(0, math.log2(batch / self.knee / 8)) if self.shape == "peaked" else 0
        return self.seconds_each * (self.knee + batch) * (1 + 0.08 * beyond)

    def used_mib(self, batch: int) -> float:
        """With hidden memory, a fifth is lost to something that a trial does not report."""
        told = 0.8 if self.shape == "hidden memory" else 1
        share = self.weights + (1 - self.weights) * batch / (self.largest + 0.5)
        return told * share * (self.memory_mib - 1000)

    def best_rate(self) -> float:
        batches = range(1, self.largest + 1)
        limit = self.max_latency or math.inf
        return max(n / self.seconds(n) for n in batches if self.seconds(n) <= limit)


def random_card(shape: str, draw: random.Random) -> Card:
    largest = round(2 ** draw.uniform(5, 12))
    is_decoding = shape in ("decode", "hidden memory")
    knee = largest * 2 ** (draw.uniform(-2, 1) if is_decoding else draw.uniform(-7, -2))
    each, memory = draw.uniform(0.05, 1) / largest, 1024 * draw.choice((15, 24, 45, 80, 140))
    weights = draw.uniform(0.1, 0.7) if is_decoding else draw.uniform(0.01, 0.2)
    limit = each * (knee + max(2, largest * draw.uniform(0.02, 0.6)))
    return Card(shape, knee, each, largest, memory, weights, limit if "limit" in shape else None)


def simulated(card: Card, batch_size: object, seed: int) -> Any:
    noise = random.Random(seed)

    def behave(assignment: Any) -> tuple[Any, ...]:
        batch = case_of(assignment)[0].batch_size
        if batch > card.largest:
            return "out_of_memory", 0, 1
        rate = batch / card.seconds(batch) * noise.gauss(1, NOISE)
        return "ok", rate, 10, None, {"peak_memory_mib": card.used_mib(batch)}

    keys = f"model: vgg11, batch_size: {batch_size}"
    if card.max_latency and batch_size == "auto":
        keys += f", max_latency: {card.max_latency:.9f}"
    nodes = [node(gpus=1, memory_mib=card.memory_mib)]
    return Simulation(f"benchmarks: [{{{keys}}}]", nodes, behave, seed)


class Outcome(NamedTuple):
    # Throughput at the batch that was found, over the best of any batch.
    share_of_best: float
    searching: int
    trials: int
    sizes_swept: int
    trials_swept: int


def outcome(shape: str, seed: int) -> Outcome:
    card = random_card(shape, random.Random(f"{shape} {seed}"))
    auto = simulated(card, "auto", seed)
    sweep = simulated(card, [2**power for power in range(MAX_POWER + 1)], seed)
    (result,) = auto.report().results
    is_in_time = card.seconds(result.size) <= (card.max_latency or math.inf)
    return Outcome(
        is_in_time * result.size / card.seconds(result.size) / card.best_rate(),
        len(result.searched),
        len(auto.trials),
        len({trial.case_id for trial in sweep.trials}),
        len(sweep.trials),
    )


def run(folder: Path) -> Iterator[str]:
    for shape in SHAPES:
        outcomes = [outcome(shape, seed) for seed in range(200)]
        shares = [item.share_of_best for item in outcomes]
        _, searching, trials, sizes, swept = map(fmean, zip(*outcomes, strict=True))
        worst = max(item.trials / item.trials_swept for item in outcomes)
        yield (
            f"{shape}: within 3% of the best in {fmean(s >= 0.97 for s in shares):.1%}, at worst "
            f"{1 - min(shares):.1%} below; {searching:.1f} batches against {sizes:.1f}; "
            f"{trials:.1f} trials against {swept:.1f}, {trials / swept:.2f}×, at worst {worst:.2f}×"
        )
