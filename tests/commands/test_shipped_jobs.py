"""Each shipped job runs on a CPU when it is made small."""

import json

import pytest
from support.commands import Submitted, orchestrate, submit

from orchestrator.api.examples import shipped_jobs

SMALL = ["device=cpu", "measure.repeats=1", "measure.warmup=1", "measure.steps=2", "batch_size=2"]
pytestmark = pytest.mark.usefixtures("mxnet")


def run_small(home, name, *settings):
    options = [word for setting in (*SMALL, *settings) for word in ("--set", setting)]
    return submit(home, shipped_jobs()[name], *options, standing=True)


@pytest.mark.large  # test_docs_commands.py runs its CPU entry
def test_resnet(home):
    run = run_small(home, "resnet", "input=3x32x32", "device_count=2", "mode=training")
    assert [(one["status"], one["parameters"]) for one in run.results] == [
        ("ok", 25_575_912),
        ("ok", 11_689_512),
    ]


def test_model_zoo(home):
    planned = json.loads(
        orchestrate("plan", shipped_jobs()["model-zoo"], "--format", "json").stdout
    )
    assert len(planned["cases"]) == 34 * 2 * 2 * 5
    run = run_small(home, "model-zoo", "model=mobilenet0.25", "input=3x64x64")
    assert [one["status"] for one in run.results] == ["ok"] * 4
    assert {(one["case"]["dtype"], one["precision"]) for one in run.results} == {
        ("tf32", "float32")
    }


def test_hybridize(home, fashion):
    run = run_small(home, "hybridize", f"data={fashion}", "model=resnet18_v2", "learning_rate=1e-3")
    corner = run.result(static_alloc=False, static_shape=True)
    assert corner["status"] == "skipped"
    assert corner["reason"] in run.done.stdout
    assert [len(one["epochs"]) for one in run.results if one != corner] == [3, 3, 3]


def test_fcn8s(home):
    (result,) = run_small(home, "fcn8s", "input=3x40x32", "batch_size=1").results
    assert result["output_shapes"] == [[1, 21, 40, 32]]
    assert result["ms_per_sample"] == pytest.approx(1000 / result["throughput"]["mean"])


def test_api_styles(home):
    run = run_small(home, "api-styles", "input=3x80x80")
    assert len({one["case"]["api"] for one in run.results if one["status"] == "ok"}) == 6
    assert "× fastest" in run.done.stdout


def test_profile(home, fashion):
    run = run_small(home, "profile", f"data={fashion}", "batch_size=100", "measure.steps=20")
    (result,) = run.results
    assert result["epochs"][-1]["validation_accuracy"] > 0.6
    assert (result["trials"], len({one["id"] for one in run.trials})) == (1, 2)
    assert json.loads((run.folder / result["trace"]).read_text())["traceEvents"]
    for text in (run.done.stdout, (run.folder / "report.html").read_text()):
        assert "Pooling has no backward pass: nothing before it needs a gradient." in text


def test_a_benchmark_gluon_command_line(home):
    flags = ["--model", "squeezenet1.1", "--batch-size", "1", "--num-batches", "3", "--gpus", ""]
    run = Submitted(
        home / "run", orchestrate("run", *flags, "--out", "run", "--set", "measure.repeats=1")
    )
    assert run.done.returncode == 0
    assert {(t["timing"]["warmup_steps"], t["timing"]["steps"]) for t in run.trials} == {(10, 3)}


def test_init_writes_a_job_and_never_overwrites_one(home):
    assert orchestrate("init", "fcn8s").returncode == 0
    assert "1 case to run" in orchestrate("plan", "fcn8s.yaml", "--set", "device=cpu").stdout
    assert json.loads((home / "job.schema.json").read_text())["title"] == "Job"
    (home / "fcn8s.yaml").write_text("mine")
    assert orchestrate("init", "fcn8s").returncode == 2
    assert (home / "fcn8s.yaml").read_text() == "mine"
