import random

import pytest
from interval_coverage import SHAPES, simulate

from orchestrator.analysis.intervals import cohort_of, estimate, ratio, trials_wanted
from orchestrator.records.result import Estimate
from orchestrator.spec.job import TrialMeasure


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("level", [0.003, 0.01, 0.015, 0.02, 0.03, 0.05])
def test_the_interval_covers_the_truth_with_the_stopping_rule_in_the_loop(level, shape):
    share, _ = simulate(SHAPES[shape], level, 8000)
    assert 0.94 <= share < 0.99


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("repeats", [5, 6, 10, 20])
def test_it_covers_the_truth_with_a_fixed_count(repeats, shape):
    share, _ = simulate(SHAPES[shape], 0.02, 8000, repeats=repeats)
    assert 0.94 <= share < 0.99


@pytest.mark.parametrize("cards", [2, 4, 8])
def test_it_covers_the_kinds_mean_when_cards_differ(cards):
    share, _ = simulate(SHAPES["normal"], 0.005, 4000, cards, between_cards=0.015)
    assert share >= 0.94


def test_a_fixed_count_gets_students_interval_with_a_longer_slow_side():
    found = estimate([9, 10, 11], ["a"] * 3, TrialMeasure(repeats=3))
    assert (found.low, found.mean, found.high) == pytest.approx(
        (10 - 1.6 * 2.48414, 10, 12.4841), abs=1e-4
    )


@pytest.mark.parametrize("finished", [100, 30, 10])
def test_many_repeats_from_few_parents_cover_the_truth_even_if_cut_short(finished):
    measure, draw = TrialMeasure(repeats=100), random.Random(0)
    cohorts = [cohort_of(number, measure) for number in range(finished)]
    assert cohorts == sorted(list(range(10)) * 10)[:finished]
    covered = 0
    for _ in range(1000):
        luck = [draw.gauss(100, 1) for _ in range(10)]
        values = [luck[cohort] + draw.gauss(0, 1) for cohort in cohorts]
        found = estimate(values, ["a"] * finished, measure, forked=True)
        covered += found.low <= 100 <= found.high
    assert 935 <= covered <= 990


@pytest.mark.parametrize("repeats", ["auto", 10])
def test_otherwise_each_trial_is_a_cohort_of_its_own(repeats):
    assert [cohort_of(n, TrialMeasure(repeats=repeats)) for n in range(10)] == list(range(10))


def test_one_trial_has_no_interval():
    assert estimate([5], ["a"], TrialMeasure()) == Estimate(mean=5, low=None, high=None)


def test_a_card_counts_once_however_many_trials_it_ran():
    assert estimate([10, 10, 10, 20], ["a", "a", "a", "b"], TrialMeasure()).mean == 15


def test_trials_go_where_the_noise_is():
    measure = TrialMeasure()
    assert trials_wanted([], measure) == 5
    assert trials_wanted([100, 100.1, 99.9, 100, 100], measure) == 5
    assert trials_wanted([98, 102, 100, 99, 101], measure) == 9
    assert trials_wanted([80, 120, 100, 90, 110], measure) == 20


def test_a_ratio_carries_the_uncertainty_of_both_sides():
    found = ratio(Estimate(mean=200, low=194, high=206), Estimate(mean=100, low=96, high=104))
    assert (found.low, found.mean, found.high) == pytest.approx((1.903, 2, 2.103), abs=1e-3)
