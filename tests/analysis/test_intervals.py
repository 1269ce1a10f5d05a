import pytest
from interval_coverage import SHAPES, simulate

from orchestrator.analysis.intervals import estimate, ratio, trials_wanted
from orchestrator.records.estimate import Estimate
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


def test_where_lower_is_better_the_interval_reaches_further_up():
    values, measure = [98, 102, 100, 99, 101], TrialMeasure()
    rate, delay = (estimate(values, ["a"] * 5, measure, higher) for higher in (True, False))
    assert (delay.low, delay.high) == pytest.approx((200 - rate.high, 200 - rate.low))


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
