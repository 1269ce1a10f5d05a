"""Layers of the job's own packages. These tests need a package index."""

import json
import shutil

import pytest
from support.commands import QUICK, orchestrate, submit
from support.docker import IMAGES, built
from support.needs import shared

from orchestrator.node import layers
from orchestrator.records.run import Software

MODEL = """
import humanize
from mxnet.gluon import nn
def net(): return nn.Dense(int(humanize.__version__.split(".")[1]))
"""
JOB = "benchmarks: [{model: net.py:net, input: 8, device: cpu, requirements: [humanize==4.9.0]}]\n"


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_a_layer_lies_over_the_environment_and_is_a_condition(home, mxnet, runtime):
    if runtime == "docker":
        built("mxnet-cpu")
    (home / "net.py").write_text(MODEL)
    run = submit(home, JOB + QUICK, f"--runtime={runtime}", env=IMAGES)
    (result,) = run.results
    assert (result["parameters"], result["conditions"]["requirements"]) == (81, "humanize==4.9.0")
    (software,) = json.loads((run.folder / "run.json").read_text())["software"]
    assert (software["runtime"], "--hash=sha256:" in software["lock"]) == (runtime, True)


def test_a_comparison_says_which_packages_differ(home, mxnet):
    for name, version in (("before", "4.9.0"), ("after", "4.10.0")):
        job = (
            JOB.replace("net.py:net", "pool_dense")
            .replace("input: 8, ", "")
            .replace("4.9.0", version)
        )
        submit(home, job + QUICK, out=name, standing=True)
    assert (
        "requirements: humanize==4.9.0 against humanize==4.10.0"
        in orchestrate("compare", "before", "after").stdout
    )


@pytest.mark.parametrize(
    ("requirement", "message"),
    [
        ("numpy>=2", "conflict with the mxnet-cpu environment, which pins numpy==1.23.5"),
        ("humanize==0.0.0.1", "cannot be resolved"),
    ],
)
def test_what_cannot_be_had_is_explained_before_anything_is_measured(
    home, mxnet, requirement, message
):
    (home / "net.py").write_text(MODEL)
    run = submit(home, JOB.replace("humanize==4.9.0", requirement), standing=True, code=1)
    assert (message in run.done.stderr, run.folder.exists()) == (True, False), run.done.stderr


def test_a_damaged_layer_is_installed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_CACHE", str(tmp_path))
    software = Software(
        hardware="a",
        name="mxnet-cpu+0",
        is_image=False,
        runtime="process",
        requirements=["humanize"],
    )
    lock = layers.resolve(software, "3.11", print)
    file = layers.install(lock, "3.11", print) / "humanize" / "number.py"
    whole = file.read_text()
    file.write_text("")
    layers.install(lock, "3.11", print)
    assert file.read_text() == whole


@pytest.mark.parametrize("runtime", ["process", pytest.param("docker", marks=pytest.mark.large)])
def test_the_starter_runs_a_timm_model(home, torch, runtime):
    if runtime == "docker":
        built("torch")
    assert orchestrate("init", "own-model").returncode == 0
    small = ["input=3x32x32", "mode=inference", "measure={repeats: 1, warmup: 1, steps: 2}"]
    words = [f"--runtime={runtime}", *(f"--set={key}" for key in small)]
    (result,) = submit(home, (home / "own-model.yaml").read_text(), *words, env=IMAGES).results
    assert (result["parameters"], result["runtime"]) == (11_689_512, runtime)


def test_pillow_lets_mxnet_decode_webp(home, mxnet):
    case = shared("cases/data-layouts")
    shutil.copytree(case, home, dirs_exist_ok=True, copy_function=shutil.copyfile)
    words = ["--set=data=webp", "--set=requirements=pillow"]
    assert submit(home, (home / "job.yaml").read_text(), *words, standing=True).results[0]["epochs"]
