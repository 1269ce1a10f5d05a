"""The page for whoever signs, and the same on the terminal."""

import json
import re
import shutil

import pytest
from support.browser import opened
from support.buying import run
from support.commands import orchestrate

from orchestrator.api.examples import examples

JOB = """
defaults: {batch_size: [16, 64], dtype: [float32, amp]}
benchmarks:
  - {name: chat, model: vgg11, weight: 5}
  - {name: finetune, model: vgg13, mode: training, weight: 3}
  - {model: [vgg16, vgg19], weight: 2}
"""
EVIL = "<img src=x onerror=alert(1)> [red] \x1b[2J"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The shipped prices and demand, and a sheet with more than a page can hold."""
    folder = tmp_path_factory.mktemp("buying")
    for seed, (card, factor, watts) in enumerate(
        (("A100", 1, 380), ("H100", 2.6, 660), ("L40S", 0.8, 330))
    ):

        def speed(case, card=card, factor=factor):
            fits = card != "L40S" or case.model != "vgg13"
            return fits and factor * 40 * case.batch_size**0.5 * (1 + (case.dtype == "amp"))

        run(card, speed, JOB, watts=watts, noise=0.01, seed=seed).store(folder / card)
    for name in ("prices", "demand"):
        shutil.copy(examples()[name], folder)
    rows = [
        f"{card} 8-GPU server,Vendor {n} {EVIL * (n == 1)},{150000 + 9000 * n},{3 + n % 3},{1000 * n},0.2,a long remark on this quote number {n}"
        for n, card in enumerate(["A100", "H100", "H100", "L40S", "B200"] * 3)
    ]
    heading = "Name,Vendor,Price,Lifetime,Support,Electricity,Note"
    (folder / "many.csv").write_text("\n".join([heading, *rows]))
    return folder


def compare(folder, *words):
    done = orchestrate("compare", "A100", "H100", "L40S", *words, cwd=folder)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_format_leads_with_the_same_sentence(folder):
    words = ["--prices", "prices.yaml", "--demand", "demand.yaml"]
    decided = json.loads(compare(folder, *words, "--format", "json"))
    sentence, best = decided["purchase"]["sentence"], decided["offers"][0]
    assert (decided["recommendation"], best["eligible"]) == (best["name"], True)
    assert best.keys() >= {"hardware", "devices", "servers", "purchase", "kw", "yearly_cost"}
    assert compare(folder, *words).splitlines()[0] == sentence
    assert compare(folder, *words, "--format", "markdown").split("\n\n")[2] == sentence


def test_weights_are_shown_and_set_on_the_command_line(folder):
    assert "chat 50%; finetune 30%" in compare(folder)
    assert "finetune 80%" in compare(folder, "--prices", "prices.yaml", "--weight", "finetune=80%")
    assert (
        "write ENTRY=WEIGHT" in orchestrate("compare", "A100", "--weight", "3", cwd=folder).stderr
    )


def test_one_run_is_enough_to_choose_between_buying_and_renting(folder):
    done = orchestrate("compare", "H100", "--prices", "prices.yaml", cwd=folder)
    assert (done.returncode, "break even at" in done.stdout) == (0, True)


@pytest.mark.parametrize("prices", ["prices.yaml", "many.csv"])
@pytest.mark.slow
def test_the_first_page_has_it_all_on_screen_and_in_print(folder, prices, tmp_path):
    words = ["--prices", prices, "--demand", "demand.yaml"]
    assert "\x1b" not in compare(folder, *words)
    compare(folder, *words, "--output", tmp_path / "page.html")
    with opened(tmp_path / "page.html") as page:
        assert page.locator(".brief h2").all_inner_texts() == [
            *("Recommendation", "Assumptions"),
            *("What would change the answer", "What was not measured"),
        ]
        text = " ".join(page.locator(".brief").all_inner_texts())
        assert len(text.split()) < 650
        assert not re.search(r"\bamp\b|Per million", text)
        assert page.locator(".brief figure svg .mark-rect path").first.bounding_box()["width"] > 5
        assert page.locator("img").count() == 0
        page.evaluate(
            "document.querySelectorAll('section:not(.brief), .details').forEach(e => e.remove())"
        )
        for paper in ("A4", "Letter"):
            margin = dict.fromkeys(("top", "bottom", "left", "right"), "12mm")
            assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper, margin=margin))) == 1
