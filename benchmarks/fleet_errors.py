"""How often a slow card is named, and how often a healthy fleet fails. All GPUs are simulated."""

import json
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from support.needs import SHARED
from support.simulated import Simulation, node, plan

from orchestrator.analysis.outliers import outliers

JOB = "placement: each_device\nexpect: {}\nbenchmarks: [{model: vgg11}]\nmeasure: {repeats: 3}"
NODES = [node(f"n{index}", 8) for index in range(8)]
NOISE = 0.01
RATES = SHARED / "real-hardware" / "a100-card-rates.json"
# Of the real cards' medians over all benchmarks.
COMMON_SPREAD = 0.003


def named(seed: int, slowdown: float) -> list[str]:
    """Those that the report names, when GPU 3 of n5 is slower by `slowdown`."""
    draw = random.Random(seed)
    effects = {gpu.uuid: draw.gauss(1, NOISE) for member in NODES for gpu in member.gpus}
    effects["GPU-n5-3"] *= 1 - slowdown

    def behave(assignment: Any) -> tuple[str, float, float]:
        return "ok", 100 * effects[assignment.target[0].gpus[0]] * draw.gauss(1, NOISE), 1

    report = Simulation(JOB, NODES, behave, seed).report()
    return [member.where for member in report.suspects if member.is_named]


def rates(runs: int) -> tuple[float, float]:
    caught = sum("n5 GPU 3" in named(seed, 0.1) for seed in range(runs))
    return caught / runs, sum(bool(named(seed, 0)) for seed in range(runs)) / runs


def real_spreads() -> list[tuple[float, float]]:
    """For each real benchmark: the spread between its cards, and that within one."""
    cards = [
        [list(map(math.log, card)) for card in of] for of in json.loads(RATES.read_text()).values()
    ]
    return [(stdev(map(fmean, logs)), median(map(stdev, logs))) for logs in cards]


def large_fleet(benchmarks: int) -> Callable[[int, float], set[str]]:
    """Gives the suspects among 1,024 GPUs before any retest, by a seed and a card's slowdown."""
    batches = list(range(1, benchmarks + 1))
    text = JOB.replace("vgg11", f"vgg11, batch_size: {batches}")
    planned, real = plan(text, *(node(f"n{index}", 8) for index in range(128))), real_spreads()

    def suspects(seed: int, slowdown: float) -> set[str]:
        draw = random.Random(seed)
        spreads = draw.sample(real, benchmarks)
        cards = {(case.node, case.gpus[0]): draw.gauss(0, COMMON_SPREAD) for case in planned.cases}
        cards["n5", 3] += math.log(1 - slowdown)
        speeds = {}
        for case in planned.cases:
            between, within = spreads[case.size - 1]
            level = cards[case.node, case.gpus[0]] + draw.gauss(0, between)
            speeds[case.id] = [math.exp(level + draw.gauss(0, within)) for _ in range(3)]
        return {str(outlier.part) for outlier in outliers(planned.cases, speeds, planned.kinds)}

    return suspects


def run(folder: Path) -> Iterator[str]:
    yield "one benchmark, 10% slow among 64: found {:.1%}, false alarms {:.1%}".format(*rates(1000))
    for benchmarks in (18, 5) if RATES.exists() else ():
        suspects, seeds = large_fleet(benchmarks), range(200)
        alarms = fmean(bool(suspects(seed, 0)) for seed in seeds)
        found = [
            fmean("n5 GPU 3" in suspects(seed, gap) for seed in seeds[:50]) for gap in (0.03, 0.05)
        ]
        yield (
            f"{benchmarks} benchmarks on 1,024 GPUs: false alarms {alarms:.1%}; "
            f"3% slow found {found[0]:.0%}, 5% slow found {found[1]:.0%}"
        )
