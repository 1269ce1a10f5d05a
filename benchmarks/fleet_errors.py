"""How often one slow device among 64 is named, and how often a healthy fleet raises an alarm."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from support.simulated import Simulation, node

JOB = "placement: each_device\nexpect: {}\nbenchmarks: [{model: vgg11}]\nmeasure: {repeats: 3}"
NODES = [node(f"n{index}", 8) for index in range(8)]
NOISE = 0.01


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


def run(folder: Path) -> Iterator[str]:
    yield "found {:.1%}, false alarms {:.1%}".format(*rates(1000))
