"""Serving results on simulated GPUs: their levels, comparisons and costs."""

import json

import pytest
from support.commands import orchestrate
from support.serving import simulated_timing
from support.simulated import Simulation, node, with_power

from orchestrator import load_report, render

JOB = """
benchmarks:
  - {name: chat, mode: serving, model: decoder_8b, dtype: best, slo: {ttft: 2s, tpot: 50ms}%s}
measure: {repeats: 3}
"""
LEVELS = ", concurrency: [1, 8, 64, 256]"
A100 = node("a", 3, gpu="Simulated A100")
H100 = node("h", 3, gpu="Simulated H100", compute_capability=(9, 0))
WATTS = {"Simulated A100": 400, "Simulated H100": 700}


def simulated(
    machine, fixed_ms, each_ms, text=JOB % LEVELS, scale=lambda one: 1 + one.number / 1000
):
    def behave(one):
        return "ok", 0, 100, None, simulated_timing(one.planned.case, fixed_ms, each_ms, scale(one))

    return with_power(Simulation(text, [machine], behave), WATTS)


def test_the_figures_are_those_of_the_best_level_within_the_limits():
    (result,) = simulated(A100, 18, 0.5, scale=lambda _: 0.99).report().results
    assert [(one.concurrency, one.misses, one.is_best) for one in result.levels] == [
        (1, [], False),
        (8, [], False),
        (64, [], True),
        (256, ["tpot_p99"], False),
    ]
    assert result.figure.mean == pytest.approx(1280 / 0.99)
    assert result.metrics["tpot_p99"].mean == pytest.approx(49.5)
    assert (result.telemetry.power_w, result.notes) == (300, [])


def test_an_idle_gpu_counts_in_its_level():
    simulation = simulated(A100, 18, 0.5, scale=lambda _: 0.99)
    for trial in simulation.trials:
        trial.contexts[0].telemetry[0].by_level[:] = [(100, 0.0)] * 4
    (result,) = simulation.report().results
    assert result.busy_share == 0


def test_a_level_at_the_limit_is_judged_over_all_trials_and_a_search_trial_by_trial():
    def scale(one):
        return (0.98, 0.98, 1.01)[one.number]

    (given,) = simulated(A100, 18, 0.5, scale=scale).report().results
    assert [one.concurrency for one in given.levels if one.is_best] == [64]
    (searched,) = simulated(A100, 18, 0.5, JOB % "", scale).report().results
    assert [one.concurrency for one in searched.levels if one.is_best] == [16, 64]
    assert searched.figure.mean == pytest.approx((2 * 1280 / 0.98 + 16_000 / 26 / 1.01) / 3)


def test_too_few_requests_for_a_p99_and_an_open_top_are_said():
    (result,) = simulated(A100, 10, 0.1, JOB % ", concurrency: [1, 8]").report().results
    assert [one.code for one in result.findings] == ["few_requests", "highest_level"]


def test_one_card_that_misses_the_limit_still_counts_for_its_kind(home):
    text = "placement: each_device\n" + JOB % ", concurrency: 1"
    run = simulated(A100, 45, 0, text, lambda one: 2 if one.target[0].gpus[0].endswith("0") else 1)
    assert [one.status for one in run.report().results] == ["skipped", "ok", "ok"]
    simulated(H100, 10, 0, text).store(home / "h")
    said = orchestrate("compare", run.store(home / "a"), "h").stdout
    assert "tpot_p99 is 60 ms against 50" in said


@pytest.fixture
def prices(home):
    (home / "prices.yaml").write_text(
        "currency: USD\nhardware: [{name: A100, hourly: 1.8}, {name: H100, hourly: 3.6}]"
    )
    (home / "demand.yaml").write_text("rates: {chat: 40000}")
    return ["--prices=prices.yaml", "--demand=demand.yaml"]


def test_compare_gives_the_cost_and_energy_of_a_million_tokens_and_sizes_a_fleet(home, prices):
    runs = [
        simulated(machine, *delays).store(home / machine.name)
        for machine, delays in ((A100, (8, 0.5)), (H100, (6.4, 0.1)))
    ]
    decided = json.loads(orchestrate("compare", *runs, *prices, "--format=json").stdout)
    ((case,),) = (one["cases"] for one in decided["comparisons"])
    for side, rate, hourly, watts in (
        (case["baseline"], 1600, 1.8, 300),
        (case["candidate"], 8000, 3.6, 700),
    ):
        hours = 1e6 / rate / 3600
        assert side["cost"]["per_million_tokens"]["mean"] == pytest.approx(
            hours * hourly, rel=0.003
        )
        assert side["kwh_per_million_tokens"] == pytest.approx(hours * watts / 1000, rel=0.003)
    assert [(one["name"], one["devices"]) for one in decided["offers"]] == [
        ("H100", 6),
        ("A100", 26),
    ]
    page = render(load_report(*runs), "html")
    assert "output tokens/s for each GPU" in page
    assert ">limit</text>" in page


def test_a_side_on_which_no_level_meets_the_slo_cannot_serve(home, prices):
    slow = simulated(A100, 60, 1)
    (result,) = slow.report().results
    assert (
        result.reason
        == "no load level meets the slo: at concurrency 1, tpot_p99 is 61.06 ms against 50"
    )
    assert (result.metrics, len(result.levels)) == ({}, 4)
    runs = [slow.store(home / "a"), simulated(H100, 6.4, 0.1).store(home / "h")]
    decided = json.loads(orchestrate("compare", *runs, *prices, "--format=json").stdout)
    assert [(one["name"], one["eligible"]) for one in decided["offers"]] == [
        ("H100", True),
        ("A100", False),
    ]
    assert "misses TPOT p99" in orchestrate("report", "a", "--format=text").stdout
