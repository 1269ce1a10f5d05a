"""Comparisons with prices, on simulated cards whose speeds are known."""

import tempfile
from pathlib import Path

from orchestrator import compare
from orchestrator.analysis.merging import merge
from support.simulated import Simulation, node, steady, with_power

NAMES = {
    "A100": "NVIDIA A100-SXM4-80GB",
    "H100": "NVIDIA H100 80GB HBM3",
    "L40S": "NVIDIA L40S",
}
ONE_ENTRY = "benchmarks: [{model: vgg11}]"
HALVES = "benchmarks: [{name: chat, model: vgg11}, {name: finetune, model: vgg13}]"


def run(card, speed, job=ONE_ENTRY, gpus=8, watts=400, noise=1e-9, seed=0, behave=None):
    """`speed` is a figure, one for each model, or a function of the case. None is out of memory."""

    def of_case(_, case):
        if callable(speed):
            return speed(case)
        return speed[case.model] if isinstance(speed, dict) else speed

    nodes = [node(card, gpus, gpu=NAMES.get(card, card), memory_mib=81920)]
    simulation = Simulation(job, nodes, behave or steady(of_case, noise, seed), seed)
    return with_power(simulation, {nodes[0].gpus[0].name: watts})


def together(*runs):
    return merge({f"run{n}": one.report() for n, one in enumerate(runs)}, keep_apart=True)


def decide(runs, prices, demand=None, file="prices.yaml", **question):
    """`runs` are simulations, the baseline first, or a report of them."""
    report = together(*runs) if isinstance(runs, list) else runs
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, file)
        path.write_bytes(prices if isinstance(prices, bytes) else prices.encode())
        if demand:
            question["demand"] = Path(folder, "demand.yaml")
            question["demand"].write_text(demand)
        return compare(report, prices=path, **question)


def offers(decided):
    return {offer.name: offer for offer in decided.offers}


def costs(decided):
    return {o.name: o.yearly_cost and o.yearly_cost.mean for o in decided.offers}
