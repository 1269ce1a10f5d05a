"""A workload whose metric is better when lower, added to a copy of the package as the docs say."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import ROOT, orchestrate, report_in

TOY = Path(__file__).with_name("toy")
JOB = """
benchmarks: [{mode: wake_up, sleep_ms: 20, device: cpu}]
measure: {warmup: 1, steps: 15, tolerance: 10%}
"""


class Extended:
    """The `orchestrate` command of the copy."""

    def __init__(self, folder):
        self.folder, package = folder, folder / "orchestrator"
        shutil.copytree(ROOT / "orchestrator", package)
        (folder / "docker").symlink_to(ROOT / "docker")
        shutil.copy(TOY / "driver_side.py", package / "workloads" / "wake_up.py")
        shutil.copy(TOY / "worker_side.py", package / "worker" / "workloads" / "wake_up.py")
        registry = package / "workloads" / "__init__.py"
        last = "    *collectives.WORKLOADS,\n"
        added = registry.read_text().replace(last, f'{last}    wake_up.WakeUp("wake_up"),\n')
        registry.write_text(added.replace("    peer_transfer,\n", "    peer_transfer,\nwake_up,"))
        (folder / "job.yaml").write_text(JOB)

    def __call__(self, *words):
        return subprocess.run(
            [sys.executable, "-m", "orchestrator", *words],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
        )

    def report(self, run):
        return report_in(self.folder / run)


@pytest.fixture(scope="module")
def extended(mxnet, tmp_path_factory):
    """With the run `fast`, and the run `slow`, which has that as its reference."""
    command = Extended(tmp_path_factory.mktemp("extended"))
    done = command("submit", "job.yaml", "--out", "fast")
    assert done.returncode == 0, done.stderr
    # A case with another `env` is another case to a reference, so the worker itself is slowed.
    worker = command.folder / "orchestrator" / "worker" / "workloads" / "wake_up.py"
    worker.write_text(worker.read_text().replace('"EXTRA_MS", 0', '"EXTRA_MS", 20'))
    command.slow = command("submit", "job.yaml", "--out", "slow", "--set", "expect.reference=fast")
    return command


def test_it_is_planned_and_its_keys_are_checked(extended):
    assert "wake_up, sleep_ms=20" in extended("plan", "job.yaml").stdout
    assert "Did you mean sleep_ms?" in extended("plan", "job.yaml", "--set", "slep_ms=1").stderr
    (extended.folder / "floor.yaml").write_text("benchmarks: [{mode: wake_up, min_throughput: 1}]")
    assert "a lower delay is better. Use limit." in extended("plan", "floor.yaml").stderr


def test_it_stops_on_its_interval_whose_slow_side_is_the_upper(extended):
    (result,) = extended.report("fast")["results"]
    delay = result["metrics"]["delay"]
    assert (delay["unit"], delay["higher_is_better"], result["throughput"]) == ("ms", False, None)
    assert 20 <= delay["mean"] < 24
    assert (result["within_tolerance"], 5 <= result["trials"] < 20) == (True, True)
    assert delay["high"] - delay["mean"] == pytest.approx(1.6 * (delay["mean"] - delay["low"]))


def test_a_release_without_it_reports_it_and_refuses_to_resume_it(extended):
    run = extended.folder / "fast"
    for format in ("text", "markdown", "html"):
        text = orchestrate("report", run, "--format", format).stdout
        assert ("Delay, ms" in text, "Lower is better." in text) == (True, True)
    (row,) = csv.DictReader(io.StringIO(orchestrate("report", run, "--format", "csv").stdout))
    assert (row["metric"], row["unit"], row["mean"]) == ("delay", "ms", row["delay_mean"])
    emptied = shutil.copytree(run, extended.folder / "emptied")
    (emptied / "trials.jsonl").write_text("")
    assert "'wake_up' is not a known value" in orchestrate("resume", emptied).stderr


def test_the_longer_delay_is_slower_and_fails_the_gate(extended):
    done = extended("compare", "fast", "slow", "--fail-if-slower", "5%", "--format", "json")
    (comparison,) = json.loads(done.stdout)["comparisons"]
    assert (done.returncode, comparison["verdict"]) == (1, "slower")
    assert comparison["speedup"]["mean"] == pytest.approx(0.5, abs=0.06)
    assert extended("compare", "slow", "fast", "--fail-if-slower", "5%").returncode == 0


@pytest.mark.parametrize(("price", "winner"), [(1, "candidate"), (3, "baseline")])
def test_half_the_speed_is_worth_half_the_price(extended, price, winner):
    prices = f"hardware: [{{name: fast, hourly: 4}}, {{name: slow, hourly: {price}}}]"
    (extended.folder / "prices.yaml").write_text(prices)
    done = extended("compare", "fast", "slow", "--prices", "prices.yaml", "--format", "json")
    (comparison,) = json.loads(done.stdout)["comparisons"]
    assert comparison["value"]["winner"] == winner
    assert comparison["value"]["break_even"] == pytest.approx(2, abs=0.25)
    slow = comparison["cases"][0]["candidate"]
    assert slow["cost"]["for_the_money"]["mean"] == pytest.approx(slow["metric"]["mean"] * price)


def test_acceptance_holds_it_under_a_ceiling(extended):
    (result,) = extended.report("fast")["results"]
    (fault,) = extended.report("slow")["acceptance"]["faults"]
    assert (extended.slow.returncode, fault["code"], fault["severity"]) == (
        1,
        "above_limit",
        "fault",
    )
    assert fault["data"]["limit"] == pytest.approx(result["metrics"]["delay"]["mean"] / 0.95)
    (extended.folder / "roomy.yaml").write_text(JOB.replace("cpu}", "cpu, limit: 60}"))
    done = extended("submit", "roomy.yaml", "--set", "measure.repeats=1")
    assert (done.returncode, "Acceptance: PASS" in done.stdout) == (0, True)


def test_the_docs_show_these_two_modules():
    page = (ROOT / "docs" / "architecture.md").read_text()
    for name in ("workloads/memory_bandwidth.py", "worker/workloads/memory_bandwidth.py"):
        assert (ROOT / "orchestrator" / name).read_text() in page
