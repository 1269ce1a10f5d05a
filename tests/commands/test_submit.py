"""One real run with good and bad cases in it, looked at from every side."""

import json
import shutil

import pytest
from support.commands import MODELS, orchestrate, submit

pytestmark = pytest.mark.alone
JOB = """
name: "<script>alert(1)</script>"
defaults: {input: 8, batch_size: 4, device: cpu}
benchmarks:
  - model: delay.py:net
    args: {ms: 50}
    mode: [inference, training]
    env: {NOTE: "<img src=x>"}
    measure: {repeats: 2}
  - {model: small.py:dense, mode: training, device_count: 2}
  - model: [faulty.py:raises, faulty.py:returns_a_number, faulty.py:crashes, faulty.py:exits,
            faulty.py:gives_nan, faulty.py:floods, faulty.py:too_big]
  - {model: faulty.py:hangs, measure: {timeout: 3s}}
  - {model: small.py:dense, data: nowhere}
  - {model: small.py:dense, device: gpu, batch_size: [1, 2]}
measure: {repeats: 1, warmup: 2, steps: 10}
"""


@pytest.fixture(scope="module")
def run(mxnet, tmp_path_factory):
    folder = shutil.copytree(MODELS, tmp_path_factory.mktemp("a b") / "ü")
    env = {"MXNET_ENGINE_TYPE": "Nonsense", "SECRET": "hunter2", "CUDA_VISIBLE_DEVICES": ""}
    return submit(folder, JOB, code=1, env=env)


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_a_known_delay_is_reported_at_its_true_speed(run, mode):
    result = run.result(model="delay.py:net", mode=mode)
    speed = result["throughput"]
    assert 0.8 * 80 < speed["mean"] <= 80
    assert speed["low"] < speed["mean"] < speed["high"]
    assert (result["status"], result["trials"], result["parameters"]) == ("ok", 2, 90)
    assert (result["latency_ms"] is None) == (mode == "training")


def test_two_devices_count_all_their_samples(run):
    result = run.result(device_count=2)
    (trial,) = (one for one in run.trials if one["case_id"] == result["id"])
    assert (trial["timing"]["steps"] * trial["timing"]["work"], result["case"]["kvstore"]) == (
        80,
        "local",
    )
    assert (result["throughput"]["low"], result["within_tolerance"]) == (None, False)


@pytest.mark.parametrize(
    ("function", "status", "reason"),
    [
        ("raises", "failed", "ValueError: no such <b>layer</b> \x1b[31m (faulty.py, line 12)"),
        ("returns_a_number", "failed", "returned int, not a Gluon block or a Symbol"),
        ("crashes", "failed", "crashed with signal 6"),
        ("exits", "failed", "SystemExit"),
        ("gives_nan", "failed", "not finite"),
        ("hangs", "timeout", "no result after 3 s"),
        ("too_big", "out_of_memory", "MemoryError"),
    ],
)
def test_a_faulty_model_ends_only_its_own_case(run, function, status, reason):
    result = run.result(model=f"faulty.py:{function}")
    assert (result["status"], result["throughput"]) == (status, None)
    assert reason in result["reason"]
    assert (run.folder / result["log"]).is_file()
    assert f"run/{result['log']}" in run.done.stdout


def test_missing_data_fails_its_own_case(run):
    assert "nowhere is not a folder" in run.result(data="nowhere")["reason"]


def test_a_model_that_prints_is_measured_and_its_log_is_bounded(run):
    assert run.result(model="faulty.py:floods")["status"] == "ok"
    assert max(log.stat().st_size for log in (run.folder / "logs").iterdir()) < 200_000


def test_gpu_cases_are_skipped_in_one_line(run):
    said = run.done.stdout + run.done.stderr
    assert [line for line in said.splitlines() if "GPU" in line] == [
        "Skipped 2 GPU cases: no NVIDIA GPU was found."
    ]
    assert run.done.stdout.endswith("Report: run/report.html\n")
    assert " left] " in run.done.stderr


def test_a_trial_records_what_produced_it_and_no_more(run):
    trial = next(one for one in run.trials if one["env"])
    assert trial["setup"]["versions"]["mxnet"] == "1.9.1"
    assert "sha256:" in trial["contexts"][0]["environment"]
    assert (run.folder / "models" / trial["model_hash"][:12] / "delay.py").is_file()
    assert not any(
        "hunter2" in path.read_text() for path in run.folder.rglob("*") if path.is_file()
    )


def test_users_text_stays_text(run):
    page = (run.folder / "report.html").read_text()
    assert "<svg" in page
    assert "&lt;script&gt;alert(1)" in page
    assert not any(markup in page for markup in ("<script>alert", "<img", "<b>layer"))
    assert "\x1b" not in run.done.stdout + run.done.stderr


def test_a_moved_run_folder_gives_the_same_report(run, tmp_path):
    moved = shutil.copytree(run.folder, tmp_path / "moved")
    (moved / "report.json").unlink()
    assert (
        json.loads(orchestrate("report", moved, "--format", "json").stdout)["results"]
        == run.results
    )
    assert orchestrate("report", moved, "--output", tmp_path / "out.html").returncode == 1
    assert "<svg" in (tmp_path / "out.html").read_text()


@pytest.mark.parametrize(
    ("name", "before", "after", "message"),
    [
        ("run.json", '"format": 2', '"format": 3', "has format 3"),
        ("trials.jsonl", '"steps":10', '"steps":"', "is damaged"),
        ("trials.jsonl", '"work":', '"work":1', "do not add up"),
        ("run.json", '"device": "', '"other": "', "must name its device"),
        ("trials.jsonl", '"seconds":', '"seconds":-', "timing.seconds"),
    ],
)
def test_a_damaged_or_newer_run_is_named(run, tmp_path, name, before, after, message):
    path = shutil.copytree(run.folder, tmp_path / "copy") / name
    path.write_text(path.read_text().replace(before, after, 1))
    done = orchestrate("report", path.parent)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_folder_that_holds_a_run_or_a_job_is_never_overwritten(run):
    before = (run.folder / "trials.jsonl").read_bytes()
    for out in ("run", "."):
        done = orchestrate("submit", "job.yaml", "--out", out, cwd=run.folder.parent)
        assert done.returncode == 2
        assert "already holds" in done.stderr
    assert (run.folder / "trials.jsonl").read_bytes() == before
    assert (run.folder.parent / "job.yaml").read_text() == JOB
