"""Acceptance on the rates of eight real, healthy A100s, and the pass marks on real links."""

import json

import pytest
from fleet_errors import RATES, large_fleet
from support.captures import captured
from support.needs import shared
from support.simulated import Simulation, node, plan


@pytest.fixture(autouse=True)
def captures():
    return shared("real-hardware")


def faults(slow=None, repeats=6, entry="model: vgg11, batch_size"):
    rates = list(json.loads(RATES.read_text()).values())

    def behave(one):
        card = one.planned.gpus[0]
        rate = rates[one.planned.size - 1][card][(one.number + 3 * (one.purpose == "retest")) % 6]
        return "ok", rate * (0.97 if card == slow else 1), 1

    sizes = list(range(1, len(rates) + 1))
    job = f"expect: {{}}\nmeasure: {{repeats: {repeats}}}\nbenchmarks: [{{{entry}: {sizes}}}]"
    return [str(f.part) for f in Simulation(job, [node("a", 8)], behave).report().acceptance.faults]


@pytest.mark.parametrize("entry", ["model: vgg11, batch_size", "mode: gemm, size"])
@pytest.mark.parametrize("repeats", [1, 3, 6])
def test_they_pass_as_they_are(repeats, entry):
    assert faults(None, repeats, entry) == []


@pytest.mark.parametrize("repeats", [3, 6])
@pytest.mark.parametrize("card", range(8))
def test_any_card_that_is_made_3_percent_slower_is_named_alone(card, repeats):
    assert faults(card, repeats) == [f"a GPU {card}"]


@pytest.mark.slow
def test_a_healthy_fleet_of_1024_with_their_spread_has_no_suspect():
    suspects = large_fleet(18)
    assert [suspects(seed, 0) for seed in range(5)] == [set()] * 5
    assert suspects(0, 0.03) == {"n5 GPU 3"}


@pytest.mark.parametrize("mode", ["all_reduce", "all_to_all"])
def test_real_collectives_keep_their_marks_and_a_third_of_them_does_not(captures, mode):
    rows = (captures / "nccl-tests" / f"{mode.replace('_', '')}.txt").read_text().splitlines()
    figures = {int(row.split()[0]): float(row.split()[-6]) for row in rows if " float " in row}
    sizes = [size for size in figures if size >= 2**21]
    one = captured("a100")
    gpus = [one.gpus[0].model_copy(update={"index": n, "uuid": f"GPU-{n}"}) for n in range(8)]
    job = f"expect: {{}}\nbenchmarks: [{{mode: {mode}, device_count: 8, message_size: {sizes}}}]"
    cases = plan(job, one.model_copy(update={"gpus": gpus})).cases
    assert len(cases) == len(sizes) > 10
    shares = [round(case.limit / figures[case.size], 2) for case in cases]
    assert 1 / 3 < min(shares) <= max(shares) < 0.9, shares
