import random

import pytest
from support.simulated import NEIGHBOUR, Simulation, node, steady
from verdict_errors import verdicts

from orchestrator import compare
from orchestrator.analysis.merging import merge

TWO_KINDS = [node("a", 4, gpu="Old"), node("b", 4, gpu="New")]


def compared(text, speed, nodes=TWO_KINDS, **question):
    (one,) = compare(Simulation(text, nodes, steady(speed)).report(), **question).comparisons
    return one


def runs(*simulations, keep_apart=True):
    return merge({f"run{n}": one.report() for n, one in enumerate(simulations)}, keep_apart)


@pytest.mark.parametrize("trials", [5, 8])
@pytest.mark.slow
def test_equal_kinds_are_rarely_called_different_and_a_small_gain_is_found(trials):
    equal = verdicts(0, trials, 1200)
    assert equal["faster"] + equal["slower"] <= 0.05
    assert verdicts(0.05, trials, 200)["faster"] >= 0.9


def test_the_speedup_adds_up_time_and_units_do_not_matter():
    speeds = {
        ("Old", "vgg11"): 1,
        ("New", "vgg11"): 2,
        ("Old", "vgg13"): 8e6,
        ("New", "vgg13"): 1e6,
    }
    one = compared(
        "benchmarks: [{model: vgg11, weight: 7}, {model: vgg13}]", lambda h, c: speeds[h, c.model]
    )
    assert one.speedup.low < 1 / (7 / 8 / 2 + 1 / 8 * 8) < one.speedup.high
    assert [case.verdict for case in one.cases] == ["faster", "slower"]
    assert one.sentence.startswith("New is slower than Old: 0.69")
    assert "over 2 cases in float32, from 4 cards against 4." in one.sentence


def test_a_small_sure_difference_is_the_same_and_a_noisy_one_is_undecided():
    text = "benchmarks: [{model: vgg11}]\nmeasure: {repeats: 4}"
    assert compared(text, lambda h, c: 100 + (h == "New")).verdict == "same"
    noisy = Simulation(text, TWO_KINDS, steady(lambda h, c: 100, noise=0.05))
    (one,) = compare(noisy.report()).comparisons
    assert one.verdict == "undecided"
    assert f"About {one.more_trials:,} more trials would decide it" in one.sentence


@pytest.mark.parametrize(
    ("entry", "verdict"),
    [
        ("{model: vgg11, batch_size: 64}", "faster"),
        ("{model: vgg11, batch_size: 64, required: yes}", "undecided"),
        ("{model: vgg19, batch_size: 64}", "undecided"),
        ("{model: vgg19, batch_size: 64, weight: 0}", "faster"),
    ],
)
def test_what_one_side_could_not_run_is_listed_and_may_bar_it_from_winning(entry, verdict):
    text = f"benchmarks: [{{model: vgg11}}, {entry}]"
    one = compared(text, lambda h, c: 100 if h == "Old" else c.batch_size < 64 and 200)
    assert (one.verdict, one.speedup.mean) == (verdict, pytest.approx(2, rel=0.01))
    assert [(u.case.batch_size, u.lacking, u.reason) for u in one.unmatched] == [
        (64, "candidate", "out of memory")
    ]


def test_each_side_may_be_taken_at_its_best_batch_within_a_latency():
    def speed(hardware, case):
        return {"Old": {1: 100, 8: 200, 64: None}, "New": {1: 100, 8: 400, 64: 800}}[hardware][
            case.batch_size
        ]

    text = "benchmarks: [{model: vgg11, batch_size: [1, 8, 64]}]"
    for question, batches, ratio in [
        ({"best_batch": True}, (8, 64), 4),
        ({"max_latency_ms": 30}, (1, 8), 4),
        ({"max_latency_ms": 50}, (8, 8), 2),
    ]:
        (case,) = compared(text, speed, **question).cases
        assert (case.baseline.batch_size, case.candidate.batch_size) == batches
        assert case.speedup.mean == pytest.approx(ratio, rel=0.01)
    assert compared(text, speed, max_latency_ms=1).speedup is None


def test_whole_nodes_of_different_sizes_are_compared_and_the_size_is_said():
    nodes = [node("a", 4, gpu="Old"), node("b", 8, gpu="New")]
    one = compared(
        "benchmarks: [{model: vgg11, device_count: [1, all]}]", lambda h, c: c.devices, nodes
    )
    assert [round(case.speedup.mean) for case in one.cases] == [1, 2]
    assert "device_count: 4 against 8" in one.differences
    assert (one.verdict, "this is for each device" in one.sentence) == ("same", True)


def test_whatever_else_differs_stands_beside_the_verdict():
    before = Simulation("benchmarks: [{model: vgg11}]", [node(gpus=1)])
    after = Simulation(
        "benchmarks: [{model: vgg11, dtype: amp}]", [node(gpus=1, cores=8, power_limit_w=250)]
    )
    (one,) = compare(runs(before, after)).comparisons
    assert one.differences == [
        "host CPU: Simulated CPU (16 cores) against Simulated CPU (8 cores)",
        "power limit: 300 W against 250 W",
        "precision: float32 against amp",
    ]


def test_different_networks_are_never_paired():
    before, after = (Simulation("benchmarks: [{model: vgg11}]", [node(gpus=1)]) for _ in range(2))
    bigger = after.trials[0].setup.model_copy(update={"parameters": 2000})
    after.trials = [one.model_copy(update={"setup": bigger}) for one in after.trials]
    (one,) = compare(runs(before, after)).comparisons
    assert (one.speedup, one.verdict, len(one.unmatched)) == (None, "undecided", 2)


def test_on_the_same_cards_their_random_effects_cancel():
    def run(factor):
        draw = random.Random(factor)

        def behave(one):
            return (
                "ok",
                factor * (100 + 5 * int(one.target[0].gpus[0][-1])) * draw.gauss(1, 0.001),
                1,
            )

        return Simulation(
            "benchmarks: [{model: vgg11}]\nmeasure: {repeats: 8}", [node(gpus=4)], behave
        )

    (one,) = compare(runs(run(1), run(0.96))).comparisons
    assert 0.95 < one.speedup.low < one.speedup.high < 0.97


def test_runs_are_pooled_only_where_their_conditions_are_equal():
    def run(driver):
        return Simulation(
            "benchmarks: [{model: vgg11}]", [node(gpus=1).model_copy(update={"driver": driver})]
        )

    (pooled,) = runs(run("550"), run("550"), keep_apart=False).results
    assert (pooled.trials, pooled.run) == (10, None)
    apart = runs(run("550"), run("560"), keep_apart=False).results
    assert [(one.trials, one.run) for one in apart] == [(5, "run0"), (5, "run1")]


def test_a_run_over_each_device_is_compared_kind_by_kind():
    one = compared(
        "placement: each_device\nbenchmarks: [{model: vgg11}]", lambda h, c: 100 + 50 * (h == "New")
    )
    assert (one.cards, len(one.cases), round(one.speedup.mean, 2)) == ((4, 4), 1, 1.5)


def test_the_best_batch_does_not_hide_the_ones_that_went_wrong():
    def behave(one):
        status = {16: "failed", 32: "out_of_memory"}.get(one.planned.case.batch_size, "ok")
        return (status, 120, 1) if one.planned.hardware == "New" else ("ok", 100, 1)

    text = "benchmarks: [{model: vgg11, batch_size: [8, 16, 32], required: true}]"
    (one,) = compare(Simulation(text, TWO_KINDS, behave).report(), best_batch=True).comparisons
    assert [(u.case.batch_size, u.required) for u in one.unmatched] == [(16, True), (32, False)]
    assert (one.verdict, one.cannot_win) == ("undecided", ["candidate"])


def test_one_servers_cards_are_said_to_speak_only_for_themselves():
    one = compared("benchmarks: [{model: vgg11, device_count: all}]", lambda h, c: 100)
    assert "a single card or set of cards, which speaks only for itself" in one.sentence


def test_a_case_with_one_trial_does_not_take_the_interval_from_the_rest():
    text = "benchmarks: [{model: [vgg11, vgg13]}, {model: vgg16, measure: {repeats: 1}}]"
    assert compared(text, lambda h, c: 100 - 30 * (h == "New")).verdict == "slower"


def test_a_disturbed_side_and_one_nodes_other_driver_stand_beside_the_verdict():
    text = "placement: each_node\nbenchmarks: [{model: vgg11}]"
    before, after = (
        Simulation(
            text,
            [node(n, 1).model_copy(update={"driver": d}) for n, d in zip("ab", own, strict=True)],
        )
        for own in (("535", "535"), ("535", "580"))
    )
    after.trials = [one.model_copy(update={"disturbed": NEIGHBOUR}) for one in after.trials]
    (one,) = compare(runs(before, after)).comparisons
    assert one.differences == ["driver: 535 against 535, 580"]
    assert "disturbed in 10 of 10 trials: a neighbour" in one.cautions[0]
