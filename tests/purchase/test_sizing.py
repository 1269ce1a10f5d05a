"""`--demand`: whole servers, their price and power, and the limits on those."""

import re

import pytest
from support.buying import HALVES, decide, offers, run, together

from orchestrator import InputError, compare

PRICES = """
lifetime_years: 4
utilisation: 50%
electricity: 0.25
host_watts: 1000
hardware:
  - {name: A100, price: 0, per: server, support: 30000}
  - {name: H100, price: 200000, per: server}
  - {name: H100, hourly: 3}
"""
HOURS = 8760 * 0.5


@pytest.fixture(scope="module")
def cards():
    faster = run("H100", {"vgg11": 400, "vgg13": 250}, HALVES, watts=700)
    return together(run("A100", 100, HALVES), faster)


def test_the_work_of_96_cards_becomes_whole_servers(cards):
    decided = decide(cards, PRICES, "replace: 96")
    owned, bought, rented = map(offers(decided).get, ("A100", "H100 (bought)", "H100 (on demand)"))
    busy = 96 * (0.5 / 4 + 0.5 / 2.5)  # 31.2
    assert (owned.devices, owned.servers, owned.purchase, owned.kw) == (
        96,
        12,
        0,
        pytest.approx(50.4),
    )
    assert (bought.devices, bought.servers, bought.purchase) == (32, 4, 800000)
    assert bought.kw == pytest.approx(32 * 0.7 + 4)
    running = 12 * 30000 + 50.4 * HOURS * 0.25
    electricity = busy * (0.7 + 1 / 8) * HOURS * 0.25
    assert owned.yearly_cost.mean == pytest.approx(running)
    assert bought.yearly_cost.mean == pytest.approx(200000 + electricity)
    assert (rented.yearly_cost.mean, rented.kw) == (pytest.approx(busy * 3 * HOURS), 0)
    assert bought.payback_years == pytest.approx(800000 / (running - electricity))
    assert decided.purchase.sentence.startswith(
        "Buy H100 (bought), 4 servers with 32 GPUs, for 800,000:"
    )


@pytest.mark.parametrize(
    ("demand", "a100s", "h100s"),
    [
        ("replace: 100\nmix: {chat: 80%, finetune: 20%}", 104, 100 * (0.8 / 4 + 0.2 / 2.5)),
        ("replace: 100\nmix: {chat: 1}", 104, 25),
        ("rates: {chat: 40000, finetune: 900}", 416, 100 + 3.6),
        ("rates: {finetune: 10k}", 104, 40),
    ],
)
def test_a_mix_or_rates_say_what_the_work_is(cards, demand, a100s, h100s):
    decided = decide(cards, PRICES, demand)
    assert offers(decided)["A100"].devices == a100s
    assert offers(decided)["H100 (on demand)"].yearly_cost.mean == pytest.approx(h100s * 3 * HOURS)
    assert decided.comparisons[0].speedup.mean == pytest.approx(
        decided.purchase.baseline_devices / h100s
    )


def test_a_small_demand_pays_for_a_whole_server(cards):
    decided = decide(cards, PRICES, "replace: 2")
    assert (offers(decided)["H100 (bought)"].devices, decided.recommendation) == (
        8,
        "H100 (on demand)",
    )


@pytest.mark.parametrize(
    ("limit", "out"),
    [
        ("max_kw: 30 kW", ["A100"]),
        ("max_kw: 26", ["A100", "H100 (bought)"]),
        ("max_purchase: $750,000", ["H100 (bought)"]),
        ("max_yearly_cost: 400000", ["A100", "H100 (on demand)"]),
    ],
)
def test_a_limit_rules_offers_out(cards, limit, out):
    decided = decide(cards, PRICES, f"replace: 96\n{limit}")
    assert sorted(offer.name for offer in decided.offers if not offer.eligible) == out
    assert (decided.offers[0].eligible, decided.recommendation in out) == (True, False)


def test_a_fleet_that_is_owned_does_not_grow_for_free(cards):
    prices = PRICES.replace("support: 30000", "quantity: 12")
    assert decide(cards, prices, "replace: 96").recommendation == "A100"
    owned = offers(decide(cards, prices, "replace: 97"))["A100"]
    assert owned.ruled_out == ["the work takes 13 servers, and you own 12"]


def test_the_interval_of_a_cost_is_in_whole_servers():
    runs = [run("A100", 100, noise=0.01), run("H100", 200, noise=0.01, seed=1)]
    (offer,) = decide(runs, "hardware: [{name: H100, price: 30000}]", "replace: 96").offers
    assert (offer.yearly_cost.low, offer.yearly_cost.high) == (48 * 10000, 56 * 10000)


@pytest.mark.parametrize(
    ("demand", "message"),
    [
        ("# nothing", "demand.yaml:1: this is not a demand"),
        ("mix: {chat: 1}", "does not say how much work there is"),
        ("replace: 8\nrates: {chat: 1}", "demand.yaml:1: replace: contradicts rates"),
        ("replace: 8\nmax_power: 3", "demand.yaml:2: max_power: unknown key"),
        ("replace: many", "is not an amount"),
        ("rates: {chatt: 1}", "there is no entry 'chatt'. Did you mean chat?"),
        ("replace: 8\nmix: {chat: 70%, finetune: 70%}", "add up to 140%"),
    ],
)
def test_a_bad_demand_is_named(cards, demand, message):
    with pytest.raises(InputError, match=re.escape(message)):
        decide(cards, PRICES, demand)


def test_a_demand_needs_prices(cards):
    with pytest.raises(InputError, match="--demand needs --prices"):
        compare(cards, demand="demand.yaml")


def test_cards_that_are_owned_singly_can_do_what_they_do_today(cards):
    prices = "hardware: [{name: A100, price: 0, quantity: 10}, {name: H100, price: 30000}]"
    decided = decide(cards, prices, "replace: 10")
    assert (decided.recommendation, decided.offers[0].devices) == ("A100", 10)


def test_the_break_even_utilisation_is_the_works_whatever_an_offers_own(cards):
    prices = """hardware:
    - {name: A100, price: 9000, utilisation: 20%}
    - {name: H100, price: 200000, per: server, utilisation: 90%}
    - {name: H100, hourly: 3}"""
    bought = offers(decide(cards, prices, "replace: 10"))["H100 (bought)"]
    assert bought.break_even_utilisation == pytest.approx(200000 / 3 / (3.25 * 3 * 8760))
