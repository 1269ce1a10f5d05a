"""A vendor's run, with markup wherever text can stand, in every format."""

import csv
import io
import json
import re
import shutil

import pytest
from support.browser import opened
from support.commands import orchestrate, submit
from support.simulated import Simulation, node, steady, with_power

from orchestrator import InputError, compare, load_report, render
from orchestrator.records.result import Estimate
from orchestrator.report import words

EVIL = "=1+1 <img src=x onerror=alert(1)> [a](javascript:b) | </svg>[red]\x1b[2J"
JOB = f"""
name: {json.dumps(EVIL)}
benchmarks:
  - {{model: [vgg11, alexnet], batch_size: [8, 64, 512], device_count: [1, 2]}}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    def speed(hardware, case):
        return (
            case.batch_size < 512 and (900 + 200 * (hardware == EVIL)) * case.global_batch_size**0.6
        )

    simulation = Simulation(
        JOB, [node("a", 4, gpu="Simulated"), node(EVIL, 4, gpu=EVIL)], steady(speed)
    )
    return with_power(simulation, {"Simulated": 200, EVIL: 300}).store(
        tmp_path_factory.mktemp("v") / "run"
    )


def test_the_page_works_offline_with_charts_and_tables_that_sort_and_filter(run, tmp_path):
    assert orchestrate("report", run, "--output", tmp_path / "page.html").returncode == 0
    with opened(tmp_path / "page.html") as page:
        titles = page.locator("h2").all_inner_texts()
        assert titles[0] == "Findings"
        assert titles[2:] == [
            *("Throughput", "Latency", "Scaling efficiency", "Best batch size", "Energy"),
            *("Shapes and sizes", "Not measured", "Environment"),
        ]
        assert page.locator("figure svg").count() == 5
        assert page.locator("figure svg .mark-rect path").first.bounding_box()["width"] > 50
        assert "<img src=x" in page.locator("figure svg").first.text_content()
        assert page.locator("img, a[href^=javascript]").count() == 0

        section = page.locator("section", has=page.locator("h2", has_text="Throughput"))

        def speeds():
            cells = section.locator("tbody tr:visible td:nth-child(3)").all_inner_texts()
            return [float(cell.replace(",", "")) for cell in cells]

        assert speeds() != sorted(speeds())
        section.locator("th", has_text="Samples/s").click()
        assert speeds() == sorted(speeds())
        section.locator("input").fill("alexnet simulated")
        assert len(speeds()) == 4


def test_csv_has_a_row_for_each_result_and_no_formula(run):
    rows = list(csv.DictReader(io.StringIO(orchestrate("report", run, "--format", "csv").stdout)))
    assert len(rows) == 24
    assert rows[1]["hardware"].startswith("'=1+1")
    assert float(rows[0]["throughput_mean"]) == pytest.approx(900 * 8**0.6, rel=0.01)
    assert (rows[-1]["status"], rows[-1]["throughput_mean"]) == ("out_of_memory", "")


def test_markup_stays_text_in_markdown_and_on_the_terminal(run):
    text = orchestrate("report", run, "--format", "markdown").stdout
    assert r"&lt;img src=x onerror=alert(1)&gt; \[a\](javascript:b) \|" in text
    for said in (
        text,
        *(orchestrate(one, run, "--format", "text").stdout for one in ("report", "compare")),
    ):
        assert "\x1b" not in said
        assert "red" in said


def test_a_page_that_is_too_long_cuts_its_long_tables_and_says_so(run, monkeypatch):
    monkeypatch.setattr("orchestrator.report.html.MAX_ROWS", 80)
    page = render(load_report(run), "html")
    assert page.count("<tr><td") + page.count("<li>") <= 80 + 8
    assert re.search(r"\d+ more rows are left out here", page)
    assert "is faster than" in page


def test_a_copy_of_a_run_is_not_more_evidence(run, tmp_path):
    twice = orchestrate("report", run, shutil.copytree(run, tmp_path / "copy"), "--format", "json")
    assert twice.stdout == orchestrate("report", run, "--format", "json").stdout


@pytest.mark.slow
def test_two_real_runs_with_a_known_difference_compare_as_that(mxnet, home):
    job = """
    benchmarks: [{model: delay.py:net, input: 8, device: cpu}]
    measure: {repeats: 3, warmup: 1, steps: 2}
    """
    for name, ms in (("slow", 200), ("fast", 160)):
        submit(home, job, "--set", f"args.ms={ms}", out=name, standing=True)
    (one,) = json.loads(orchestrate("compare", "slow", "fast", "--format", "json").stdout)[
        "comparisons"
    ]
    assert (one["verdict"], one["speedup"]["mean"]) == ("faster", pytest.approx(1.25, rel=0.02))
    assert one["differences"] == ['args: {"ms": 200} against {"ms": 160}']
    assert orchestrate("compare", "slow", "fast", "--fail-if-slower", "5%").returncode == 0
    assert orchestrate("compare", "fast", "slow", "--fail-if-slower", "5%").returncode == 1
    assert "nothing to compare" in orchestrate("compare", "slow").stderr


def test_the_interval_of_a_small_figure_holds_its_mean():
    small = Estimate(mean=0.00278, low=0.002752, high=0.002808)
    assert words.interval(small) == "0.002752 to 0.002808"


def test_a_workloads_own_text_stays_text_in_markdown(tmp_path):
    path = Simulation("benchmarks: [{model: vgg11}]", [node()]).store(tmp_path / "run") / "run.json"
    path.write_text(path.read_text().replace('"about":"', '"about":"<img src=x>'))
    text = render(load_report(path.parent), "markdown")
    assert "img src=x" in text
    assert "<img" not in text


def test_compare_refuses_a_csv_and_a_limit_that_is_no_share(home):
    run = Simulation("benchmarks: [{model: vgg11}]", [node()]).store(home / "run")
    assert "has no CSV" in orchestrate("compare", "run", "--output=x.csv").stderr
    with pytest.raises(InputError, match="Give a share"):
        compare(load_report(run), fail_if_slower=5)


def test_a_latency_limit_needs_its_unit(home):
    assert "has no unit" in orchestrate("compare", "run", "--max-latency=7.5").stderr


def test_a_setting_that_only_the_baseline_has_is_marked_in_a_pairs_name(home):
    for name, keys in (("a", "env: {THREADS: 1}"), ("b", "")):
        Simulation(f"benchmarks: [{{model: vgg11, {keys}}}]", [node()]).store(home / name)
    assert "batch 32, THREADS=1 (baseline)  " in orchestrate("compare", "a", "b").stdout


def test_among_many_sides_an_undecided_one_is_not_said_to_be_as_fast(home):
    for name, speed, repeats in (("a", 100, 5), ("b", 100, 5), ("c", 60, 1)):
        job = f"benchmarks: [{{model: vgg11}}]\nmeasure: {{repeats: {repeats}}}"
        behave = steady(lambda *_, speed=speed: speed)
        Simulation(job, [node(gpus=1, gpu=name.upper())], behave).store(home / name)
    page = render(load_report("a", "b", "c"), "markdown")
    assert ("As fast as A: B." in page, "Undecided against A: C." in page) == (True, True)
