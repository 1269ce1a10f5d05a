"""A run succeeds only if its work was done, and disturbed trials stay out of its figures."""

import random

import pytest
from support.simulated import Simulation, by_case, node, plan, trial

from orchestrator.analysis.merging import merge
from orchestrator.planning.schedule import Schedule

TWO = "benchmarks: [{model: vgg11}, {model: vgg13}]\n"


def test_a_run_that_lost_its_only_node_is_incomplete():
    simulation = Simulation(TWO + "measure: {repeats: 6}", [node()])
    schedule = Schedule(simulation.plan, "device", None, 0, by_case(simulation.trials[:2]))
    schedule.quarantine("a", "it left the cluster")
    assert schedule.ending() == "incomplete"
    # The first release called such a run complete.
    del simulation.trials[2:]
    simulation.run = simulation.run.model_copy(update={"stranded": schedule.stranded})
    report = simulation.report()
    assert (report.ending, report.succeeded) == ("incomplete", False)
    assert [(one.trials, one.missing_trials) for one in report.results] == [(1, 5)] * 2


@pytest.mark.parametrize(("required", "ending"), [("no", "budget"), ("yes", "incomplete")])
def test_a_budget_excuses_all_but_a_required_case(required, ending):
    text = f"benchmarks: [{{model: [vgg11, vgg13], required: {required}}}]\nmeasure: {{budget: 5s}}"
    report = Simulation(text, [node()]).report()
    assert (report.ending, report.succeeded) == (ending, ending == "budget")


@pytest.mark.parametrize("measure", ["{}", "{repeats: 7}", "{budget: 100s}"])
@pytest.mark.parametrize("lost", [slice(0, 1), slice(-1, None), slice(None)])
def test_lines_that_are_gone_from_the_log_make_a_run_incomplete(measure, lost):
    draw = random.Random(0)
    simulation = Simulation(
        f"{TWO}measure: {measure}", [node()], lambda _: ("ok", draw.gauss(100, 2), 10)
    )
    assert simulation.report().succeeded
    del simulation.trials[lost]
    report = simulation.report()
    assert (report.ending, report.succeeded) == ("incomplete", False)


def test_a_larger_batch_that_stopped_when_a_smaller_ran_out_of_memory_lacks_nothing():
    def behave(one):
        is_full = (one.planned.case.batch_size, one.number) == (1, 3)
        return "out_of_memory" if is_full else "ok", 100, 1

    report = Simulation(
        "benchmarks: [{model: vgg11, batch_size: [1, 2]}]", [node()], behave
    ).report()
    assert (report.ending, report.succeeded) == ("complete", True)


def test_a_merged_report_succeeds_only_if_each_run_did():
    good, budget = (Simulation(TWO + one, [node()]) for one in ("", "measure: {budget: 50s}"))
    empty = Simulation(TWO, [node()])
    empty.trials.clear()
    skipped = Simulation("benchmarks: [{model: vgg11, dtype: float16}]", [node()])
    assert merge({"a": budget.report(), "b": good.report()}).succeeded
    assert merge({"a": budget.report(), "b": empty.report()}).ending == "incomplete"
    assert not merge({"a": good.report(), "b": skipped.report()}).succeeded


def test_resuming_gives_a_lost_trial_three_new_attempts():
    text, machine = "benchmarks: [{model: vgg11}]\nmeasure: {repeats: 1}", node()
    trials = Simulation(text, [machine], lambda _: ("lost", 0, 1)).trials
    schedule = Schedule(plan(text, machine), "device", None, 0, by_case(trials))
    while started := schedule.start(0):
        trials.append(trial(started[0], {"a": machine}, "lost", 0, 1))
        schedule.finish(started[0], trials[-1])
    assert [one.attempt for one in trials] == [1, 2, 3, 4, 5, 6]


def disturbed(is_disturbed, measure="{repeats: 5}"):
    def behave(one):
        return ("ok", 150, 1, "a neighbour") if is_disturbed(one) else ("ok", 320, 1)

    return Simulation(f"benchmarks: [{{model: vgg11}}]\nmeasure: {measure}", [node()], behave)


def test_every_disturbed_trial_is_retaken_even_after_retakes_have_failed():
    simulation = disturbed(lambda one: one.number == 0 or one.attempt == 1)
    assert len(simulation.trials) == 3 + 4 * 2


def test_a_trial_that_stays_disturbed_is_left_out_of_the_figure():
    report = disturbed(lambda one: one.number < 2).report()
    (result,) = report.results
    assert (result.throughput.mean, result.trials, result.disturbed) == (
        pytest.approx(320),
        3,
        False,
    )
    assert result.notes == ["disturbed in 2 of 5 trials, which the figure leaves out: a neighbour"]
    assert report.succeeded


def test_auto_makes_up_for_the_trials_that_it_leaves_out():
    (result,) = disturbed(lambda one: one.number < 2, "{}").report().results
    assert (result.throughput.mean, result.trials) == (pytest.approx(320), 5)


def test_where_all_are_disturbed_the_figure_is_kept_and_marked():
    (result,) = disturbed(lambda _: True).report().results
    assert (result.throughput.mean, result.disturbed) == (pytest.approx(150), True)


def test_a_slow_trial_with_no_sign_of_interference_counts():
    text = "benchmarks: [{model: vgg11}]\nmeasure: {repeats: 4}"
    simulation = Simulation(text, [node()], lambda one: ("ok", 100 if one.number else 20, 1))
    assert len(simulation.trials) == 4
    assert simulation.report().results[0].throughput.mean == pytest.approx(80)
