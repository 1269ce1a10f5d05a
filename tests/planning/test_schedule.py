import itertools
import random

import pytest
from support.simulated import Simulation, mixed_sweep, node, plan, trial

from orchestrator.planning.queues import Option
from orchestrator.planning.resources import Taken
from orchestrator.planning.schedule import Schedule
from orchestrator.planning.spreading import MAX_CHOICES, free_options

MODELS = "[vgg11, vgg13, vgg16, vgg19, alexnet]"


def test_repeats_go_in_rounds_that_are_shuffled():
    spans = Simulation(
        f"benchmarks: [{{model: {MODELS}}}]\nmeasure: {{repeats: 4}}", [node()]
    ).spans
    order = [assignment.planned.case.model for _, _, assignment in spans]
    rounds = [tuple(order[start : start + 5]) for start in range(0, 20, 5)]
    assert all(len(set(one)) == 5 for one in rounds)
    assert len(set(rounds)) > 1


def test_a_cases_trials_spread_over_the_cards_of_its_kind():
    trials = Simulation("benchmarks: [{model: vgg11}]", [node("a", 4), node("b", 4)]).trials
    assert len({one.target for one in trials}) == len(trials) == 8


def test_cards_that_take_turns_on_an_isolated_node_are_each_used_too():
    text = "isolation: node\nbenchmarks: [{model: vgg11, batch_size: [1, 2]}]"
    assert len({one.target for one in Simulation(text, [node(gpus=8)]).trials}) == 8


def test_they_spread_in_a_long_sweep_too_where_one_card_comes_free_at_a_time():
    text = f"benchmarks: [{{model: {MODELS}, dtype: [float32, tf32, amp], mode: [training, inference]}}]"
    results = (
        Simulation(text, [node(gpus=8)], lambda one: ("ok", 100, 10 + int(one.id[:2], 16)))
        .report()
        .results
    )
    assert sum(one.targets for one in results) >= 4.7 * len(results)


def test_cards_of_a_large_cluster_are_each_used():
    text = """
    benchmarks: [{model: vgg11, batch_size: [1, 2]}]
    measure: {repeats: 200}
    """
    nodes = [node(f"n{number}", 8) for number in range(50)]
    trials = Simulation(text, nodes).trials
    assert len({one.target for one in trials}) == len(trials) == 400


def test_the_few_choices_among_many_free_cards_include_the_unused_ones():
    options = [Option((), ((f"n{number}", 1),), f"n{number}") for number in range(400)]
    unused = options[200:210]
    used = {option.name for option in options if option not in unused}
    choices = next(free_options(options, Taken(), used, random.Random(0)))
    assert len(choices) == MAX_CHOICES
    assert set(unused) < set(choices)


@pytest.mark.parametrize("count", [1, 4])
def test_a_wide_case_is_not_starved_by_narrow_ones(count):
    text = f"""
    benchmarks:
      - {{model: {MODELS}, dtype: [float32, tf32], env: {{VARIANT: {list(range(count))}}}}}
      - {{model: vgg11, device_count: 8}}
    measure: {{repeats: 20}}
    """
    nodes = [node(f"n{number}", 8) for number in range(count)]
    simulation = Simulation(text, nodes, lambda one: ("ok", 100, 10 + one.number % 7))
    rounds = [one.number for _, _, one in simulation.spans]
    assert all(later >= earlier - 2 for earlier, later in itertools.pairwise(rounds))


def test_a_trial_looks_at_no_more_targets_in_a_larger_cluster(monkeypatch):
    looks, clashes = [], Taken.clashes
    monkeypatch.setattr(Taken, "clashes", lambda *given: looks.append(1) or clashes(*given))

    def looks_for_a_trial(gpus):
        looks.clear()
        trials = mixed_sweep(gpus).trials
        return len(looks) / len(trials)

    assert looks_for_a_trial(2048) < 1.5 * looks_for_a_trial(512)


def test_a_models_error_is_not_repeated():
    simulation = Simulation("benchmarks: [{model: vgg11}]", [node()], lambda _: ("failed", 0, 1))
    assert len(simulation.trials) == 1


def test_the_time_left_counts_devices_that_work_at_once():
    machine = node(gpus=2)
    planned = plan("benchmarks: [{model: vgg11}]\nmeasure: {repeats: 10}", machine)
    schedule = Schedule(planned, "device", None, 0)
    assert schedule.seconds_left(0) is None
    for assignment in schedule.start(0):
        schedule.finish(assignment, trial(assignment, {"a": machine}, "ok", 100, 30))
    assert schedule.seconds_left(30) == pytest.approx(120)
