import random

import pytest
from support.simulated import Simulation, node

ONE = "benchmarks: [{model: vgg11}]\n"


def report(text, behave, gpus=1):
    simulation = Simulation(text, [node(gpus=gpus)], behave)
    return simulation.report()


def noisy(level):
    draw = random.Random(0)
    return lambda _: ("ok", draw.gauss(100, level), 10)


def test_a_quiet_case_stops_at_five_trials_within_tolerance():
    (result,) = report(ONE, noisy(0.2)).results
    assert (result.trials, result.within_tolerance, result.notes) == (5, True, [])


def test_a_result_that_stopped_short_says_why():
    (capped,) = report(ONE, noisy(10)).results
    assert (capped.trials, capped.within_tolerance) == (20, False)
    assert capped.shortfall == "short of its 2% tolerance: max_repeats is 20"
    (cut,) = report(ONE + "measure: {budget: 35s}", noisy(10)).results
    assert (cut.trials, cut.shortfall) == (3, "short of its 2% tolerance: the budget ran out")


def test_a_case_that_the_budget_never_reached_has_no_figure():
    found = report("benchmarks: [{model: [vgg11, vgg13]}]\nmeasure: {budget: 5s}", noisy(1))
    (missed,) = (result for result in found.results if result.status == "skipped")
    assert (missed.throughput, missed.reason) == (None, "not measured: the budget ran out")


def test_one_failed_trial_fails_the_case_and_the_run():
    found = report(ONE, lambda one: ("failed" if one.number == 2 else "ok", 100, 1))
    assert (found.results[0].status, found.results[0].throughput) == ("failed", None)
    assert not found.succeeded


def test_batches_above_one_that_ran_out_of_memory_are_not_tried():
    tried = set()

    def behave(one):
        tried.add(one.planned.case.batch_size)
        return ("out_of_memory" if one.planned.case.batch_size > 16 else "ok", 100, 1)

    found = report("benchmarks: [{model: vgg11, batch_size: [128, 8, 16, 32, 64]}]", behave, gpus=8)
    assert tried == {8, 16, 32}
    assert [(result.status, result.largest_batch) for result in found.results] == [
        ("out_of_memory", 16), ("ok", None), ("ok", None), *[("out_of_memory", 16)] * 2,
    ]  # fmt: skip
    assert found.succeeded


def test_gpus_that_can_run_none_of_the_gpu_cases_fail_the_run():
    text = "benchmarks: [{model: vgg11, device: gpu, device_count: 2}, {model: vgg11, device: cpu}]"
    assert not report(text, noisy(0.1), gpus=1).succeeded
    assert report(text, noisy(0.1), gpus=0).succeeded


def test_a_failed_profile_costs_no_timing_but_leaves_the_run_incomplete():
    found = report(
        ONE.replace("}", ", profile: true}"),
        lambda one: ("ok" if one.purpose == "timing" else "timeout", 100, 1),
    )
    assert (found.results[0].trials, found.results[0].notes) == (
        5,
        ["the profile on a ended as timeout: simulated timeout"],
    )
    assert (found.ending, found.succeeded) == ("incomplete", False)


def test_scaling_is_weak_or_strong_and_cpu_contexts_are_not_more_hardware():
    def behave(one):
        case = one.planned.case
        return (
            "ok",
            {(1, 8): 100, (1, 16): 120, (2, 8): 180, (2, 16): 240}[case.devices, case.batch_size],
            1,
        )

    text = "benchmarks: [{model: vgg11, device_count: [1, 2], batch_size: [8, 16]}]"
    found = [
        [(way.kind, way.efficiency.mean) for way in one.scaling or ()]
        for one in report(text, behave, 2).results
    ]
    assert found == [
        [],
        [],
        [("weak", pytest.approx(0.9)), ("strong", pytest.approx(0.75))],
        [("weak", pytest.approx(1))],
    ]
    assert [one.scaling for one in report(text, behave, gpus=0).results] == [None] * 4
