"""What must hold for any speeds and prices, and the error rates in simulation."""

import math

import purchase_errors
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.buying import costs, decide, run

from orchestrator.analysis.merging import merge

CARDS = ("A100", "H100", "L40S")
CASES = [(model, batch) for model in ("vgg11", "vgg13") for batch in (8, 64)]
JOB = """
benchmarks:
  - {model: vgg11, batch_size: [8, 64], weight: 3}
  - {model: vgg13, batch_size: [8, 64]}
measure: {repeats: 2}
"""
speeds = st.lists(st.lists(st.integers(10, 400), min_size=4, max_size=4), min_size=3, max_size=3)
amounts = st.lists(st.integers(1000, 40000), min_size=3, max_size=3)
demands = st.sampled_from([None, "replace: 96", "rates: {vgg11: 9000, vgg13: 500}"])
quick = settings(max_examples=40)


def simulate(card, of_cases, job=JOB):
    by_case = dict(zip(CASES, of_cases, strict=True))
    return run(card, lambda case: by_case[case.model, case.batch_size], job, gpus=2, noise=0)


def sheet(prices):
    items = [f"{{name: {card}, price: {price}}}" for card, price in zip(CARDS, prices, strict=True)]
    return f"electricity: 0.2\nresale: 10%\nhardware: [{', '.join(items)}]"


def assert_no_better(card, before, after):
    if after.recommendation == card:
        assert before.recommendation == card
    assert (costs(after)[card] or math.inf) >= costs(before)[card] * (1 - 1e-9)


@quick
@given(
    speeds,
    amounts,
    demands,
    st.integers(0, 2),
    st.sets(st.integers(0, 3), min_size=1),
    st.booleans(),
)
def test_losing_a_case_never_helps_an_offer(speeds, prices, demand, side, lost, to_memory):
    runs = list(map(simulate, CARDS, speeds))
    before = decide(runs, sheet(prices), demand)
    if to_memory:
        left = [None if index in lost else speed for index, speed in enumerate(speeds[side])]
        runs[side] = simulate(CARDS[side], left)
    else:
        ids = {runs[side].run.cases[index].id for index in lost}
        runs[side].trials = [trial for trial in runs[side].trials if trial.case_id not in ids]
    assert_no_better(CARDS[side], before, decide(runs, sheet(prices), demand))


@quick
@given(speeds, amounts, demands, st.integers(0, 2), st.integers(1, 20000))
def test_raising_a_price_never_helps_an_offer(speeds, prices, demand, side, rise):
    runs = list(map(simulate, CARDS, speeds))
    raised = [price + rise * (index == side) for index, price in enumerate(prices)]
    before, after = (decide(runs, sheet(given), demand) for given in (prices, raised))
    assert_no_better(CARDS[side], before, after)


@quick
@given(speeds, amounts, demands, st.sampled_from(["batch", "entry", "run", "copy"]))
def test_repeating_a_case_changes_nothing(speeds, prices, demand, what):
    runs = list(map(simulate, CARDS, speeds))
    before = decide(runs, sheet(prices), demand)
    jobs = {
        "batch": JOB.replace("[8, 64]", "[8, 64, 8]"),
        "entry": JOB.replace("measure", "  - {model: vgg13, batch_size: [8, 64]}\nmeasure"),
    }
    if what in jobs:
        runs = [simulate(card, own, jobs[what]) for card, own in zip(CARDS, speeds, strict=True)]
    else:
        runs.append(runs[1] if what == "copy" else simulate(CARDS[1], speeds[1]))
    after = decide(runs, sheet(prices), demand)
    assert (after.recommendation, costs(after)) == (
        before.recommendation,
        pytest.approx(costs(before)),
    )


@quick
@given(speeds, amounts, demands, st.permutations(CARDS), st.booleans())
def test_reordering_runs_under_the_same_baseline_changes_nothing(
    speeds, prices, demand, order, fits
):
    speeds[0][2:] = speeds[0][2:] if fits else [None, None]
    jobs = [JOB, JOB.replace("weight: 3", "weight: 9"), JOB]
    runs = {one[0]: simulate(*one) for one in zip(CARDS, speeds, jobs, strict=True)}
    first, second = (
        decide(
            merge({card: runs[card].report() for card in cards}, True),
            sheet(prices),
            demand,
            baseline="A100",
        )
        for cards in (CARDS, order)
    )
    assert (costs(first), first.purchase.weights) == (costs(second), second.purchase.weights)
    assert first.recommendation == second.recommendation


@quick
@given(speeds, amounts)
def test_the_speedup_and_the_cost_cannot_disagree(speeds, prices):
    text = sheet(prices).replace("electricity: 0.2\n", "")
    for index, comparison in enumerate(
        decide(list(map(simulate, CARDS, speeds)), text).comparisons, 1
    ):
        expected = comparison.speedup.mean * prices[0] / prices[index]
        assert comparison.value.ratio.mean == pytest.approx(expected)


@pytest.mark.parametrize("setting", purchase_errors.SETTINGS[1::4], ids=str)
@pytest.mark.slow
def test_intervals_cover_the_truth_and_equal_offers_rarely_get_a_winner(setting):
    covered, won = purchase_errors.rates(setting, 120)
    assert (covered >= 0.94, won <= 0.05) == (True, True)
