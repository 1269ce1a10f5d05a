"""Price sheets as people really keep them."""

import re

import pytest
from support.buying import decide, run, together
from support.needs import shared

from orchestrator import InputError, render
from orchestrator.api.examples import examples
from orchestrator.core.cards import is_called, is_mentioned
from orchestrator.spec.amounts import amount

CSV = "name,price,lifetime_years,utilisation\nA100,12000.5,4,70%\nH100,24000,4,70%\n"


@pytest.fixture(scope="module")
def cards():
    return together(run("A100", 100), run("H100", 200))


def for_one_gpu(decided):
    """Each offer's card, terms and amount."""
    return sorted(
        (
            offer.hardware.split()[1][:4],
            offer.quote.terms,
            offer.quote.amount / (offer.quote.server_size if offer.quote.per == "server" else 1),
        )
        for offer in decided.offers
    )


RENTS = [("A100", "on_demand", 1.5), ("H100", "on_demand", 3)]
A_SERVER = [("A100", "purchase", 15000), ("H100", "purchase", 265000 / 8)]


@pytest.mark.parametrize(
    ("sheet", "expected", "unused"),
    [
        ("sxm.csv", RENTS, []),
        ("spec-columns.csv", RENTS, ["vram_gb", "vcpus"]),
        ("other-gpus.csv", RENTS, ["L4"]),
        ("instance-price.csv", RENTS, []),
        ("quantity-and-total.csv", [("A100", "purchase", 15000), ("H100", "purchase", 30000)], []),
        ("from-finance.csv", [("A100", "owned", 0), A_SERVER[1]], ["Quote #", "L40S 8-GPU server"]),
        ("devices-without-per.csv", A_SERVER, []),
        ("unit-column.csv", A_SERVER, []),
        (
            "owned-quoted-rented.yaml",
            [
                ("A100", "owned", 0),
                ("H100", "on_demand", 2.99),
                ("H100", "purchase", 31000),
                A_SERVER[1],
            ],
            [],
        ),
    ],
)
def test_the_shared_sheets(cards, sheet, expected, unused):
    decided = decide(cards, shared(f"cases/price-sheets/{sheet}").read_bytes(), file=sheet)
    assert for_one_gpu(decided) == expected
    assert decided.purchase.unused_columns + decided.purchase.unused_rows == unused
    page = render(cards, "markdown", decided).replace("\\", "")
    assert [page.count(name) for name in unused] == [1] * len(unused)


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("GPU,$/hr\nA100 80 GB,1.5\nH100-SXM5-80GB,3\nH100 PCIe,2\nA100 40GB,1", RENTS),
        ("GPU type,Price per GPU-hour (USD)\nA100,1.5\nH100,3\nB200,call us", RENTS),
        ("name,hourly\nA100,€1.50\nH100,€3", RENTS),
        ("name,price\nA100,$1.50/hr\n8x H100,$24 per hour", RENTS),
        ("name,price,unit\nA100,1.5,GPU-hour\nH100,24,8-GPU node / hour", RENTS),
        (
            "Instance,GPU,GPUs,VRAM,Hourly,Per\nsmall,A100,8,320,9,instance\nbig,A100,8,640,12,instance\nnew,H100,1,80,3,",
            RENTS,
        ),
        (
            "name,on-demand $/hr,reserved $/hr\nA100,1.5,\nH100,,3",
            [RENTS[0], ("H100", "committed", 3)],
        ),
        (
            "name,hourly,term\nA100,1.5,on-demand\nH100,3,1 year",
            [RENTS[0], ("H100", "committed", 3)],
        ),
        ("name,hourly,term\nA100,1.5,No commitment\nH100,3,uncommitted", RENTS),
        (
            "Product,Server price\nSupermicro HGX A100,120000\nDell XE9680 8x H100 2TB RAM,265k",
            A_SERVER,
        ),
        (
            "Item,Qty,Total\nA100,2,30000\nDGX H100 640GB,2,530000\nShipping,1,TBD\nGrand total,,560000",
            A_SERVER,
        ),
    ],
)
def test_other_sheets_of_those_kinds(cards, sheet, expected):
    assert for_one_gpu(decide(cards, sheet, file="p.csv")) == expected


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace(",", "\t").encode("utf-16"),
        "Angebote;;;\n;;;\nName;Price;Lifetime years;Utilization\nA100;12.000,50 €;4;0,7\n;;;\nH100;24 000 €;4 years;70 %\n".encode(
            "cp1252"
        ),
        CSV.replace("12000.5", '"$12,000.50"').replace("24000", '"$24,000"').encode(),
        CSV.replace("name,", "Contact,name,")
        .replace("A100", "sales,A100")
        .replace("H100", ",H100")
        .encode(),
    ],
    ids=["excel", "unicode-text", "german", "dollars", "other-column"],
)
def test_a_price_list_as_spreadsheets_save_it_reads_like_a_clean_one(cards, content):
    assert decide(cards, content, file="p.csv").offers == decide(cards, CSV, file="p.csv").offers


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
        ("$26.5k", 26500),
    ],
)
def test_amounts(text, value):
    assert amount(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "hardware:\n  - {name: A100, price: 1.200}",
            "p.yaml:2: price: '1.200' could be 1200 or 1.2.",
        ),
        ("hardware: [{name: A100, price: 12,000}]", "a comma has split a number"),
        ("hardware: [{name: A100, price: 9000, suport: 1}]", "Did you mean support?"),
        ('name,price\nA100,"1,200"', "p.csv:2: price: '1,200' could be 1200 or 1.2."),
        ("name,price\nA100,12,000", "p.csv:2: a cell has no heading"),
        ("name,price\nA10,5000", "p.csv:2: name: 'A10' matches no hardware. There is: NVIDIA A100"),
        ("name,price\n80GB,5000", "matches several"),
        ("name,price\nA100,$5000\nH100,6000 €", "prices are in USD and EUR"),
        ("name,prize\nA100,5000", "prize: unknown key. Did you mean price?"),
        ("name,price,utilisation\nA100,5000,70", "such as 70%"),
        ("name,price\nA100,-5", "is not an amount"),
        ("", "no header row"),
        ("name,vendor\nA100,Acme", "has no price for the hardware that it names"),
        (
            "name,Price\nH100,3\nA100,1.5",
            "price: 3 is no purchase price. If it is a rent, call it hourly.",
        ),
        ("name,price\nH100,265000", "is 265,000 for one GPU or for a whole server?"),
        ("name,price,devices\nH100,30000,8", "for one GPU or for a whole server?"),
        ("name,hourly\n8x A100,12", "for one GPU or for a whole server?"),
        ("name,price\nA100 server,60000", "for one GPU or for a whole server?"),
        ("name,price,unit\nH100,30000,rack", "per: 'rack' is unclear"),
        ("name,price,qty,total\nH100,24000,8,24000", "total: is not price times quantity"),
        ("name,price,Networking\nH100,30000,$900", "Networking: '$900' looks like a cost"),
        ("name,price,Install fee\nH100,30000,900", "Install fee: '900' looks like a cost"),
        (
            "name,price,Support (3 years)\nH100,30000,900",
            "Support (3 years): '900' looks like a cost",
        ),
        ("name,price,hourly\nH100,30000,3", "Give each offer its own row"),
        ("name,list price,net price\nH100,30000,28000", "net price: is a second price"),
        ("name,hourly,note\nH100,2,1-year reserved", "may be a committed rent"),
        ("name,price\nH100,30000\nH100 extended warranty,2000", "sounds like an extra"),
        (
            "name,price,support\nH100,30000,$900/yr VAT incl.",
            "support: '$900/yr VAT incl.' will not do",
        ),
        ("name,price,Networking\nH100,30000,4000", "Networking: '4000' looks like a cost"),
        ("name,price,Warranty\nH100,30000,$900 for 3 years", "looks like a cost"),
        ("name,price,Term\nH100,30000,5 years", "call it lifetime_years"),
        ("name,price\nDual H100 workstation,64000", "for one GPU or for a whole server?"),
        ("name,price,note\nH100,60000,price for 2 GPUs", "for one GPU or for a whole server?"),
        ("name,hourly,GPU,Count\nbig,12,H100,4", "for one GPU or for a whole server?"),
        ("name,hourly,Size\nH100,12,4 GPUs", "for one GPU or for a whole server?"),
        ("name,price,resale\nH100,30000,40000", "resale: is more than the price"),
    ],
)
def test_an_unclear_price_is_named(cards, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        decide(cards, text, file="p.yaml" if text.startswith("hardware") else "p.csv")


@pytest.mark.parametrize(
    ("device", "called", "not_called"),
    [
        (
            "NVIDIA H100 80GB HBM3",
            ["H100 SXM", "h100-sxm5-80gb", "HGX H100"],
            ["H100 PCIe", "H100 NVL", "H200", "GH100"],
        ),
        ("NVIDIA H100 PCIe", ["H100", "H100 80GB PCI-E"], ["H100 SXM", "H100 NVL"]),
        (
            "NVIDIA A100-SXM4-80GB",
            ["A100 80 GB", "A100 SXM", "8xA100 80G"],
            ["A100 40GB", "A10", "A100 PCIe"],
        ),
        ("NVIDIA L40S", ["l40s 48GB"], ["L4", "L40"]),
        ("Tesla V100-SXM2-32GB", ["NVIDIA V100 32GB"], ["V100 16GB"]),
        (
            "NVIDIA GeForce RTX 4090",
            ["RTX4090", "4090 24GB"],
            ["RTX 4080", "RTX 4090 Ti", "4090 48GB"],
        ),
    ],
)
def test_cards_go_by_the_names_that_people_write(device, called, not_called):
    gibibytes = 24 if "4090" in device else None
    assert [name for name in called if not is_called(name, device, gibibytes)] == []
    fitting = (is_called, is_mentioned)
    assert [n for n in not_called if any(fits(n, device, gibibytes) for fits in fitting)] == []


def test_the_shipped_examples_work_and_say_that_their_prices_are_made_up(cards):
    decided = decide(cards, examples()["prices"].read_text(), examples()["demand"].read_text())
    assert {offer.quote.note for offer in decided.offers} == {"made-up prices"}
    assert decided.recommendation
