import re

import pytest
from support.commands import ROOT
from support.simulated import Simulation, node, steady, with_power

from orchestrator import InputError, compare
from orchestrator.analysis.merging import merge
from orchestrator.api.examples import examples
from orchestrator.spec.amounts import amount
from orchestrator.spec.prices import load_prices

DOCS = (ROOT / "docs" / "comparing.md").read_text()
WORKED = re.search(r"```yaml\n(# MADE-UP.*?)```", DOCS, re.S)[1]
CSV = "name,price,lifetime_years,utilisation\nOld,12000.5,4,70%\nNew,24000,4,70%\n"


def priced(tmp_path, text, watts=None, name="prices.yaml", speeds=None, job="[{model: vgg11}]"):
    nodes = [node("a", 8, gpu="Simulated Old"), node("b", 8, gpu="Simulated New")]
    speed = speeds or (lambda hardware, case: 1000 if "Old" in hardware else 2500)
    simulation = Simulation(f"benchmarks: {job}", nodes, steady(speed, noise=1e-6))
    report = with_power(simulation, watts or {"Simulated Old": 300, "Simulated New": 600}).report()
    (tmp_path / name).write_text(text)
    return compare(report, prices=tmp_path / name).comparisons[0]


def test_the_figures_are_those_of_the_worked_example_in_the_docs(tmp_path):
    one = priced(tmp_path, WORKED)
    costs = [side.cost for side in (one.cases[0].baseline, one.cases[0].candidate)]
    for title, figures in {
        "Hardware, an hour": [f"{cost.hardware_per_hour:.4f}" for cost in costs],
        "Electricity, an hour": [f"{cost.electricity_per_hour:.4f}" for cost in costs],
        "A million samples": [f"{cost.per_million_samples.mean:.4f}" for cost in costs],
    }.items():
        assert re.search(rf"\| {title} \|.* {figures[0]} \|.* {figures[1]} \|", DOCS), figures
    assert f"{one.value.ratio.mean:.3f}×" in DOCS
    assert f"{round(one.value.break_even, -2):,.0f} a server" in DOCS
    assert (one.value.winner, one.value.other_weights_change_winner) == ("candidate", False)
    at_break_even = priced(tmp_path, WORKED.replace("200000", f"{one.value.break_even:.2f}"))
    assert at_break_even.value.ratio.mean == pytest.approx(1)


def test_missing_power_or_price_is_missing_and_not_free(tmp_path):
    one = priced(tmp_path, WORKED, watts={"Simulated Old": 300})
    assert (one.value.ratio, one.value.missing) == (None, ["Simulated New has no measured power"])
    assert one.cases[0].candidate.cost.per_million_samples is None
    one = priced(tmp_path, "hardware: [{name: Old, hourly: 3.6}]")
    assert (one.value.winner, one.value.missing) == (None, ["Simulated New has no price"])
    assert one.cases[0].baseline.cost.per_million_samples.mean == pytest.approx(1, rel=1e-4)


def test_it_says_when_other_weights_would_change_the_winner(tmp_path):
    def speeds(hardware, case):
        return 1000 if "Old" in hardware else {"vgg11": 1500, "vgg13": 4000}[case.model]

    one = priced(tmp_path, CSV, name="p.csv", speeds=speeds, job="[{model: [vgg11, vgg13]}]")
    assert (one.value.winner, one.value.other_weights_change_winner) == ("candidate", True)


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        "Angebote;;;\n;;;\nName;Price;Lifetime years;Utilization\nOld;12.000,50 €;4;0,7\n;;;\nNew;24 000 €;4 years;70 %\n".encode(
            "cp1252"
        ),
        CSV.replace("12000.5", '"$12,000.50"').replace("24000", '"$24,000"').encode(),
        CSV.replace("name,", "Vendor,name,")
        .replace("Old", "Acme,Old")
        .replace("New", ",New")
        .encode(),
    ],
    ids=["excel", "unicode-text", "german", "dollars", "vendor"],
)
def test_a_price_list_as_spreadsheets_save_it_reads_like_a_clean_one(tmp_path, content):
    (tmp_path / "clean.csv").write_text(CSV)
    (tmp_path / "saved.csv").write_bytes(content)
    clean, saved = (
        [row for _, row in load_prices(tmp_path / name).rows] for name in ("clean.csv", "saved.csv")
    )
    assert saved == clean


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.125", 0.125),
        ("1,5", 1.5),
        ("1.200,00", 1200),
        ("1.234.567", 1234567),
        ("12'000", 12000),
        ("1.2E+4", 12000),
        ("12000.500", 12000.5),
    ],
)
def test_amounts(text, value):
    assert amount(text) == value


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "p.yaml",
            "hardware:\n  - {name: Old, price: 1.200}",
            "p.yaml:2: price: '1.200' could be 1200 or 1.2.",
        ),
        ("p.yaml", "hardware: [{name: Old, price: 12,000}]", "a comma has split a number"),
        ("p.csv", 'name,price\nOld,"1,200"', "p.csv:2: price: '1,200' could be 1200 or 1.2."),
        ("p.csv", "name,price\nOld,12,000", "p.csv:2: a cell has no heading"),
        (
            "p.csv",
            "name,price\nOl,5",
            "p.csv:2: name: 'Ol' matches no hardware. There is: Simulated Old;",
        ),
        ("p.csv", "name,price\nSimulated,5", "matches several: Simulated Old; Simulated New"),
        ("p.csv", "name,price\nOld,5\nold,6", "p.csv:3: name: Simulated Old has a price already"),
        ("p.csv", "name,price\nOld,$5\nNew,6 €", "prices are in USD and EUR"),
        ("p.csv", "name,prize\nOld,5", "prize: unknown key. Did you mean price?"),
        ("p.csv", "name,price,utilisation\nOld,5,70", "such as 70%"),
        ("p.csv", "name,price\nOld,-5", "is not an amount"),
        ("p.csv", "", "no header row"),
    ],
)
def test_a_bad_price_is_named(tmp_path, name, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        priced(tmp_path, text, name=name)


def test_the_shipped_prices_load_and_say_that_they_are_made_up():
    assert {price.note for _, price in load_prices(examples()["prices"]).rows} == {"made-up prices"}


def test_a_server_price_is_spread_over_that_sides_own_gpus(tmp_path):
    reports = {
        name: Simulation("benchmarks: [{model: vgg11}]", [node(name, count, cores=16)]).report()
        for name, count in (("four", 4), ("eight", 8))
    }
    (tmp_path / "p.csv").write_text("name,price,per\nfour,50000,server\neight,90000,server")
    (one,) = compare(merge(reports, keep_apart=True), prices=tmp_path / "p.csv").comparisons
    assert one.value.ratio.mean == pytest.approx(100 / 90)
