"""The best offer does all of the work at the least cost."""

import re

import pytest
from support.buying import HALVES, costs, decide, offers, run, together
from support.commands import RELEASED
from support.simulated import Simulation, node

from orchestrator import InputError, compare, load_report

PRICES = "hardware: [{name: A100, price: 10000}, {name: L40S, price: 4000}]"


def halves(first, second, job=HALVES):
    return [run("A100", 100, job), run("L40S", {"vgg11": first, "vgg13": second}, job)]


def test_time_adds_up_over_the_entries():
    decided = decide(halves(120, 20), PRICES)
    (comparison,) = decided.comparisons
    cards = 0.5 / 1.2 + 0.5 / 0.2
    assert offers(decided)["L40S"].devices == pytest.approx(cards)
    assert comparison.speedup.mean == pytest.approx(1 / cards)
    assert comparison.value.ratio.mean == pytest.approx(10000 / 4000 / cards)
    assert (decided.recommendation, comparison.value.winner) == ("A100", "baseline")
    assert decided.purchase.sentence == "Buy A100: for your work it costs 14% less than L40S."


def test_a_side_that_cannot_do_an_entry_is_not_eligible():
    decided = decide(halves(120, None), PRICES)
    assert (decided.recommendation, offers(decided)["L40S"].eligible) == ("A100", False)
    assert decided.purchase.sentence == "Buy A100: L40S cannot do finetune (out of memory)."
    assert (costs(decided)["L40S"], decided.comparisons[0].verdict) == (None, "undecided")


def test_nor_is_a_baseline_that_cannot():
    decided = decide(halves(120, None)[::-1], PRICES)
    assert (decided.recommendation, offers(decided)["L40S"].eligible) == ("A100", False)
    assert offers(decided)["A100"].devices == pytest.approx(0.5 * 1.2 + 0.5)


def test_where_no_side_can_there_is_no_recommendation():
    runs = [run(card, {"vgg11": 100, "vgg13": None}, HALVES) for card in ("A100", "L40S")]
    assert decide(runs, PRICES).purchase.outcome == "none_eligible"
    assert decide(runs, PRICES, weights={"finetune": 0}).recommendation == "L40S"


def test_a_weight_is_the_entrys_however_many_cases_it_has():
    job = """benchmarks:
    - {model: vgg11, weight: 20, batch_size: [1, 2, 4, 8, 16, 32]}
    - {model: vgg13, weight: 80}"""
    runs = halves(100, 45, job)
    decided = decide(runs, PRICES.replace("4000", "6000"))
    cards = 0.2 / 1 + 0.8 / 0.45
    assert decided.comparisons[0].value.ratio.mean == pytest.approx(10000 / 6000 / cards)
    assert decided.purchase.weights == pytest.approx(
        {"vgg11 inference": 0.2, "vgg13 inference": 0.8}
    )
    assert compare(together(*runs)).comparisons[0].speedup.mean == pytest.approx(1 / cards)


def test_an_entrys_models_share_its_weight_and_each_must_be_done():
    job = "benchmarks: [{model: [vgg11, vgg13]}]"
    assert offers(decide(halves(120, 20, job), PRICES))["L40S"].devices == pytest.approx(
        2.91667, 1e-5
    )
    assert (
        "L40S cannot do vgg13 inference in"
        in decide(halves(120, None, job), PRICES).purchase.sentence
    )


def test_two_entries_of_one_model_are_two_pieces_of_work_in_any_order():
    entries = ["{model: vgg11, batch_size: 1}", "{model: vgg11, batch_size: 64}"]
    runs = [
        run("A100", 100, f"benchmarks: [{entries[0]}, {entries[1]}]"),
        run(
            "L40S",
            lambda case: {1: 20, 64: 120}[case.batch_size],
            f"benchmarks: [{entries[1]}, {entries[0]}]",
        ),
    ]
    decided = decide(runs, PRICES, weights={"batch_size 64": 3})
    assert offers(decided)["L40S"].devices == pytest.approx(0.75 / 1.2 + 0.25 / 0.2)


SWEEP = (
    "benchmarks: [{model: vgg11, batch_size: [8, 64], dtype: [float32, amp], device_count: [1, 2]}]"
)


def swept():
    def a100(case):
        return case.devices * (200 if (case.batch_size, case.dtype) == (8, "amp") else 100)

    def l40s(case):
        is_best = (case.batch_size, case.dtype, case.devices) == (64, "float32", 2)
        return 240 if is_best else case.devices * 20

    return [run("A100", a100, SWEEP), run("L40S", l40s, SWEEP)]


def test_each_side_does_an_entry_in_its_best_way_for_each_device():
    decided = decide(swept(), PRICES)
    (way,) = offers(decided)["L40S"].ways
    assert (way.batch_size, way.precision, way.devices) == (64, "float32", 2)
    assert decided.comparisons[0].speedup.mean == pytest.approx(120 / 200)
    assert decided.recommendation == "L40S"
    assert compare(together(*swept()), best_way=True).comparisons[0].speedup.mean == pytest.approx(
        0.6
    )


def test_case_by_case_can_be_asked_for_and_the_gate_always_is():
    assert decide(swept(), PRICES, best_way=False).recommendation == "A100"
    slower = run("A100", lambda case: 50 if case.batch_size == 64 else 100, SWEEP)
    decided = decide([run("A100", 100, SWEEP), slower], PRICES, fail_if_slower=0.05)
    assert (decided.comparisons[0].verdict, decided.gate.outcome) == ("same", "failed")


def test_a_latency_limit_rules_out_ways_and_then_sides():
    job = "benchmarks: [{model: vgg11, batch_size: [1, 64]}]"
    runs = [run("A100", 100, job), run("L40S", lambda case: {1: 25, 64: 80}[case.batch_size], job)]
    assert decide(runs, PRICES).recommendation == "L40S"
    assert offers(decide(runs, PRICES, max_latency_ms=50))["L40S"].devices == pytest.approx(4)
    assert (
        "too slow to answer within 20 ms"
        in decide(runs, PRICES, max_latency_ms=20).purchase.sentence
    )


def test_work_that_needs_two_cards_pays_for_both_and_one_card_does_not_show_that_it_cannot():
    job = "benchmarks: [{model: vgg11, device_count: [1, 2]}]"
    ours = run("A100", lambda case: 100 * case.devices, job)
    on_two, on_one = (run("L40S", lambda c: c.devices == 2 and 100, job, gpus=n) for n in (8, 1))
    assert offers(decide([ours, on_two], PRICES))["L40S"].devices == pytest.approx(2)
    assert offers(decide([ours, on_one], PRICES))["L40S"].eligible is None


def without(simulation, lost):
    ids = {planned.id for planned in simulation.run.cases if lost(planned.case)}
    simulation.trials = [trial for trial in simulation.trials if trial.case_id not in ids]
    simulation.run = simulation.run.model_copy(update={"ending": "interrupted"})
    return simulation


@pytest.mark.parametrize("loser", [0, 1])
@pytest.mark.parametrize("how", ["interrupted", "not in its job", "failed"])
def test_what_was_not_run_gives_no_recommendation_that_depends_on_it(how, loser):
    runs, card = halves(120, 20), ("A100", "L40S")[loser]
    if how == "interrupted":
        without(runs[loser], lambda case: case.model == "vgg13")
    elif how == "failed":
        fails = lambda one: ("failed" if one.planned.case.model == "vgg13" else "ok", 100, 1)  # noqa: E731
        runs[loser] = run(card, 0, HALVES, behave=fails)
    else:
        runs[loser] = run(card, 100, "benchmarks: [{name: chat, model: vgg11}]")
    decided = decide(runs, PRICES)
    assert (decided.recommendation, offers(decided)[card].eligible) == (None, None)
    assert re.match(f"No recommendation, .* finetune on NVIDIA {card}", decided.purchase.sentence)


def test_but_a_side_that_loses_whatever_the_missing_figure_has_lost():
    runs = halves(10, 20)
    without(runs[1], lambda case: case.model == "vgg13")
    assert decide(runs, PRICES).recommendation == "A100"


@pytest.mark.parametrize(("lacking", "recommendation"), [("loser", None), ("winner", "A100")])
def test_a_way_that_was_not_run_matters_only_on_the_losing_side(lacking, recommendation):
    job = "benchmarks: [{model: vgg11, batch_size: [8, 64]}]"
    runs = [run("A100", 100, job), run("L40S", 20, job)]
    without(runs[lacking == "loser"], lambda case: case.batch_size == 64)
    assert decide(runs, PRICES).recommendation == recommendation


def test_a_job_that_left_out_the_others_best_batch_has_not_lost():
    ours = run(
        "A100", lambda case: case.batch_size, "benchmarks: [{model: vgg11, batch_size: [8, 64]}]"
    )
    theirs = run("L40S", 8, "benchmarks: [{model: vgg11, batch_size: 8}]")
    assert "its job left out batch 64" in decide([ours, theirs], PRICES).purchase.sentence


@pytest.mark.parametrize(
    ("weights", "chat"),
    [({"chat": 3}, 0.75), ({"chat": "70%"}, 0.7), ({"CHAT": "9", "finetune": 1}, 0.9)],
)
def test_weights_can_be_changed_with_no_new_run(weights, chat):
    decided = decide(halves(120, 20), PRICES, weights=weights)
    cards = chat / 1.2 + (1 - chat) / 0.2
    assert (decided.recommendation, offers(decided)["L40S"].devices) == (
        "L40S",
        pytest.approx(cards),
    )
    (plain,) = compare(together(*halves(120, 20)), weights=weights).comparisons
    assert (plain.speedup.mean, plain.weights["chat"]) == pytest.approx((1 / cards, chat))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"chta": 1}, "there is no entry 'chta'. Did you mean chat?"),
        ({"chat": "70%", "finetune": "50%"}, "add up to 120%"),
        ({"chat": "30%", "finetune": "50%"}, "add up to 80%"),
        ({"chat": 0, "finetune": 0}, "no entry has any weight"),
        ({"chat": -1}, "Write a weight such as 3"),
    ],
)
def test_bad_weights_are_named(weights, message):
    with pytest.raises(InputError, match=re.escape(message)):
        decide(halves(120, 20), PRICES, weights=weights)


def test_another_runs_weights_are_said_not_to_count():
    other = run("L40S", 100, HALVES.replace("vgg11", "vgg11, weight: 9"))
    decided = decide([run("A100", 100, HALVES), other], PRICES)
    assert decided.purchase.weights == {"chat": 0.5, "finetune": 0.5}
    assert (decided.purchase.other_weights, decided.comparisons[0].has_other_weights) == (
        ["NVIDIA L40S"],
        True,
    )


def test_it_says_how_far_the_mix_or_a_price_must_move():
    decided = decide(halves(120, 20), PRICES)
    cards = 0.5 / 1.2 + 0.5 / 0.2
    assert offers(decided)["L40S"].break_even == pytest.approx(10000 / cards)
    assert offers(decided)["A100"].break_even == pytest.approx(4000 * cards)
    # At 60% of chat, 0.6 / 1.2 + 0.4 / 0.2 = 2.5 cards cost as much as one A100.
    changes = {change.entry: change.share for change in decided.purchase.mix_changes}
    assert changes == pytest.approx({"chat": 0.6, "finetune": 0.4}, abs=1e-4)


@pytest.mark.parametrize(
    ("price", "outcome"), [(9850, "tie"), (10150, "tie"), (10250, "recommended")]
)
def test_a_difference_inside_the_margin_is_a_tie(price, outcome):
    decided = decide(halves(100, 100), PRICES.replace("4000", str(price)))
    assert (decided.purchase.outcome, bool(decided.recommendation)) == (outcome, outcome != "tie")


def test_noise_and_single_trials_give_no_winner():
    noisy = [run(card, 100, noise=0.1, seed=seed) for seed, card in enumerate(("A100", "L40S"))]
    once = [run(card, 100, HALVES + "\nmeasure: {repeats: 1}") for card in ("A100", "L40S")]
    for runs in (noisy, once):
        decided = decide(runs, PRICES.replace("4000", "9500"), margin=0.001)
        assert (decided.purchase.outcome, decided.recommendation) == ("too_noisy", None)


def test_a_verdict_from_a_single_card_says_so_in_the_same_sentence():
    decided = decide([run("A100", 100), run("L40S", 100, gpus=1)], PRICES)
    for sentence in (decided.purchase.sentence, decided.comparisons[0].sentence):
        assert "a single card" in sentence.split(". ")[0]


def test_a_release_s_run_gets_its_entries_back_from_its_job():
    for run_folder in RELEASED.iterdir():
        assert all(result.entries for result in load_report(run_folder).results), run_folder


def test_an_entry_with_no_name_is_called_after_what_it_runs():
    job = """benchmarks:
    - {model: [vgg11, vgg13], mode: training}
    - {model: vgg11, batch_size: 1}
    - {model: vgg11, batch_size: [1, 8]}
    - {mode: gemm}"""
    cases = Simulation(job, [node(gpus=1)]).run.cases
    assert list(dict.fromkeys(name for planned in cases for name in planned.entries)) == [
        "vgg11, vgg13 training",
        "vgg11 inference (batch_size 1)",
        "vgg11 inference (batch_size 1, 8)",
        "gemm",
    ]
