"""Buying, renting and keeping, on the same work."""

import re

import pytest
from support.buying import costs, decide, offers, run, together
from support.commands import ROOT
from support.simulated import Simulation, node

from orchestrator import InputError
from orchestrator.analysis.merging import merge

DOCS = (ROOT / "docs" / "buying.md").read_text()


@pytest.fixture(scope="module")
def cards():
    """An H100 does the work of two A100s, and an L40S of half of one."""
    return together(run("A100", 100), run("H100", 200, watts=700), run("L40S", 50, watts=300))


def test_many_offers_of_many_kinds_give_one_ranking(cards):
    decided = decide(
        cards,
        """
        lifetime_years: 4
        utilisation: 50%
        hardware:
          - {name: A100, price: 12000}
          - {name: H100, vendor: Acme, price: 160000, per: server}
          - {name: H100, vendor: Bolt, price: 176000, per: server}
          - {name: H100, hourly: 2}
          - {name: H100, hourly: 1.5, committed: yes}
          - {name: L40S, monthly: 200}
        """,
    )
    assert list(costs(decided).items()) == [
        ("H100 (Acme)", pytest.approx(0.5 * 160000 / 8 / 4)),
        ("H100 (Bolt)", pytest.approx(0.5 * 176000 / 8 / 4)),
        ("A100", pytest.approx(12000 / 4)),
        ("H100 (on demand)", pytest.approx(0.5 * 2 * 8760 * 0.5)),
        ("L40S", pytest.approx(2 * 200 * 12)),
        ("H100 (committed rent)", pytest.approx(0.5 * 1.5 * 8760)),
    ]
    assert decided.recommendation == "H100 (Acme)"


def test_on_demand_rent_is_paid_only_for_the_hours_used(cards):
    prices = "utilisation: 50%\nhardware: [{name: A100, price: 14850}, {name: H100, hourly: 2}]"
    decided = decide(cards, prices)
    assert decided.comparisons[0].value.ratio.mean == pytest.approx(4950 / 4380)  # 1.13
    assert decided.purchase.sentence.startswith("Rent H100:")
    even = offers(decided)["A100"].break_even_utilisation
    assert even == pytest.approx(4950 / 8760)
    at_even = costs(decide(cards, prices.replace("50%", f"{even:.9f}")))
    assert at_even["A100"] == pytest.approx(at_even["H100"])


def test_the_break_even_utilisation_allows_for_electricity(cards):
    prices = "electricity: 0.25\nhardware: [{name: A100, price: 14850}, {name: A100, hourly: 1.1}]"
    bought = offers(decide(cards, prices))["A100 (bought)"]
    assert bought.break_even_utilisation == pytest.approx(4950 / 8760 / (1.1 - 0.4 * 0.25))


def test_what_is_owned_costs_what_it_takes_to_run_and_what_it_would_sell_for(cards):
    prices = """
    electricity: 0.25
    hardware:
      - {name: A100, price: 0, per: server, support: 8000, resale: 24000}
      - {name: H100, price: 30000}
    """
    decided = decide(cards, prices)
    assert costs(decided)["A100"] == pytest.approx(0.4 * 0.25 * 8760 + 1000 + 3000 / 3)
    assert decided.purchase.sentence.startswith("Keep A100")
    free = decide(cards, "hardware: [{name: A100, price: 0}, {name: H100, price: 30000}]")
    assert free.purchase.sentence.endswith(
        "it is paid for, and the price file gives it no running costs."
    )


@pytest.mark.parametrize(
    ("columns", "cells", "more"),
    [
        ("Support", '"$4,000/yr"', 4000),
        ("Support ($/yr)", '"4,000"', 4000),
        ("Annual support", "5%", 8000),
        ("Support", "included", 0),
        ("Hosting per month", "500", 6000),
        ("Hosting", "$50 per GPU per month", 4800),
        ("Resale value", "40k", -10000),
        ("Resale %", "25", -10000),
    ],
)
def test_support_hosting_and_resale_count(cards, columns, cells, more):
    sheet = f"Name,Price,Per,Lifetime,{columns}\nA100,160000,server,4,{cells}"
    assert 8 * costs(decide(cards, sheet, file="p.csv"))["A100"] == pytest.approx(40000 + more)


def test_keys_for_all_items_do_not_burden_a_rent(cards):
    prices = (
        "support: 900\nresale: 10%\nhardware: [{name: A100, price: 9000}, {name: H100, hourly: 2}]"
    )
    assert costs(decide(cards, prices)) == pytest.approx({"A100": 2700 + 900, "H100": 8760})


def test_the_figures_are_those_of_the_worked_example_in_the_docs():
    prices, demand = re.findall(
        r"```yaml\n(.*?)```", DOCS.partition("## A worked example")[2], re.S
    )
    job = "benchmarks: [{name: chat, model: vgg11, weight: 3}, {name: finetune, model: vgg13}]"
    runs = [run("A100", 100, job), run("H100", {"vgg11": 300, "vgg13": 200}, job, watts=600)]
    decided = decide(runs, prices, demand)
    assert decided.purchase.sentence in " ".join(DOCS.split())
    for cost in costs(decided).values():
        assert f" {cost:,.0f} |" in DOCS


def test_missing_power_or_price_is_missing_and_not_free():
    runs = [run("A100", 100), run("H100", 200, watts=None)]
    prices = "electricity: 0.2\nhardware: [{name: A100, price: 10000}, {name: H100, price: 15000}]"
    decided = decide(runs, prices)
    assert (decided.recommendation, costs(decided)["H100"]) == (None, None)
    assert "H100: its power was not measured" in decided.purchase.sentence
    decided = decide(runs, "hardware: [{name: A100, hourly: 3.6}]")
    assert (decided.recommendation, decided.purchase.unpriced) == (None, ["NVIDIA H100 80GB HBM3"])
    cost = decided.comparisons[0].cases[0].baseline.cost
    assert cost.per_million_samples.mean == pytest.approx(10)


def test_a_server_price_is_spread_over_that_sides_own_gpus():
    reports = {
        name: Simulation("benchmarks: [{model: vgg11}]", [node(name, count, cores=16)]).report()
        for name, count in (("four", 4), ("eight", 8))
    }
    sheet = "name,price,per\nfour,50000,server\neight,90000,server"
    (one,) = decide(merge(reports, keep_apart=True), sheet, file="p.csv").comparisons
    assert one.value.ratio.mean == pytest.approx(100 / 90)


@pytest.mark.parametrize("keys", ["price: 250000, per: server", "price: 30000, host_watts: 900"])
def test_a_servers_size_is_never_guessed_from_a_one_card_run(keys):
    runs = [run("A100", 100), run("H100", 200, gpus=1)]
    with pytest.raises(InputError, match=r"devices: is missing, and .* on a single card"):
        decide(runs, f"hardware: [{{name: H100, {keys}}}]")
    prices = "hardware: [{name: H100, devices: 8, per: server, price: 240000}]"
    assert decide(runs, prices).offers[0].purchase == pytest.approx(240000 / 8 / 2)


def test_a_server_is_not_credited_with_more_gpus_than_it_has():
    job = "benchmarks: [{model: vgg11, device_count: [1, 8]}]"
    runs = [run("A100", lambda case: case.devices == 8 and 100, job)]
    prices = "hardware: [{name: A100, price: 40000, per: 4-GPU server}, {name: A100, price: 99000, per: server}]"
    assert [offer.eligible for offer in decide(runs, prices).offers] == [True, False]


def test_two_runs_of_one_kind_are_one_offer_with_the_evidence_of_both():
    runs = [run("A100", 100), run("H100", 190), run("H100", 210)]
    decided = decide(runs, "hardware: [{name: A100, price: 9000}, {name: H100, price: 12000}]")
    assert (decided.recommendation, len(decided.offers)) == ("H100", 2)
    assert offers(decided)["H100"].devices == pytest.approx(0.5)
