"""How long the real planner takes to get a mixed sweep through a simulated cluster."""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import against
from support.simulated import Simulation, node

JOB = """
defaults: {{model: vgg11, batch_size: [16, 32, 64, 128], env: {{VARIANT: {variants}}}}}
benchmarks: [{{device_count: [1, 2, 4, 8]}}, {{device_count: 8, nodes: 2}}]
measure: {{repeats: 5}}
"""
TRIALS_OF_A_VARIANT = 100
SLOW_ONE_IN, SLOWDOWN = 16, 2


def _seconds(assignment: Any) -> float:
    return random.Random(assignment.planned.id).uniform(10, 60)


def makespan(nodes: int, trials: int, seed: int = 0) -> tuple[float, float]:
    """In seconds: as planned, and the least that any plan could take."""
    cluster = [node(f"n{index}", 8) for index in range(nodes)]
    slow = {member.name for member in cluster[::SLOW_ONE_IN]}

    def behave(assignment: Any) -> tuple[str, float, float]:
        is_slowed = any(allocation.node in slow for allocation in assignment.target)
        return "ok", 100, _seconds(assignment) * (SLOWDOWN if is_slowed else 1)

    job = JOB.format(variants=list(range(trials // TRIALS_OF_A_VARIANT)))
    simulation = Simulation(job, cluster, behave, seed)
    assert len(simulation.spans) == trials
    work, chains = 0.0, defaultdict[str, float](float)
    for *_, member in simulation.spans:
        work += _seconds(member) * member.planned.case.devices
        # A batch size waits for the first trial of the next smaller one.
        chains[member.planned.family()] += _seconds(member) * (member.number == 0)
    gpus = 8 * (nodes - len(slow) + len(slow) / SLOWDOWN)
    return simulation.now, max(work / gpus, *chains.values())


def run(folder: Path) -> Iterator[str]:
    yield against("50,000 trials on 128 nodes of 8 GPUs", *makespan(128, 50_000), "s", 1.05)
