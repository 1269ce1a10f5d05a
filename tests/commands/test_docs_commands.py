"""The commands in the docs are run as they are written, on work that is made small."""

import os
import re
import shlex
import subprocess

import pytest
from support.commands import ROOT, orchestrate, standing_ray
from support.docker import IMAGES, base, built
from support.manual import PAGES, commands, page_name
from support.simulated import Simulation, node, steady, with_power

SMALL = ["api=hybrid", "batch_size=1", "input=3x80x80", "measure.repeats=1", "measure.steps=2"]
# Commands that this file does not run, with the reason.
NOT_HERE = {
    r"python3 -m venv .* pip install": "test_installed.py and .ci/run do the same",
    r"docker compose |export RAY_AUTH_TOKEN=": "tests/cluster/test_three_nodes.py runs it",
    r"kubectl (apply|patch) ": "tests/cluster/test_kubernetes.py runs it",
    r"kubectl (logs|cp|exec) |head=|docker (tag|push) ": "it needs a kubelet, or the user's registry",
    r"export RAY_|test -e ~/ray_": "the node image has these settings",
    r"python benchmarks": "tests/planning/test_benchmarks.py runs it",
}


def to_run(page):
    return [
        command
        for command in commands(page)
        if not any(re.match(pattern, command.replace(".venv/bin/", "")) for pattern in NOT_HERE)
    ]


@pytest.fixture
def folder(home):
    """With all that the docs take for granted."""
    job = "benchmarks: [{model: vgg11}]"
    nodes = [node("a", 2, gpu="Simulated A100"), node("b", 2, gpu="Simulated H100")]
    for seed, name in enumerate(("RUN", "BEFORE", "AFTER")):
        simulation = Simulation(job, nodes, steady(lambda *_: 100, seed=seed), seed)
        with_power(simulation, {}).store(home / name)
    (home / "job.yaml").write_text("benchmarks: [{model: pool_dense, measure: {warmup: 1}}]")
    (home / "prices.yaml").write_text(
        "hardware: [{name: A100, hourly: 1}, {name: H100, hourly: 2}]"
    )
    (home / "demand.yaml").write_text("replace: 8")
    return home


def run_orchestrate(words):
    env = {}
    if words[:2] == ["image", "build"]:
        # The GPU environments take minutes to bake in: `pytest -m large` does that.
        words = [word.replace("mxnet-cuda", "mxnet-cpu") for word in words]
        if words[2] == "node":
            assert orchestrate(*words, "--help").returncode == 0
            return built("node")
        built(words[2])
        env = IMAGES | {"ORCHESTRATE_BASE_IMAGE": base()}
    if "--address" in words:
        address, env = standing_ray()
        words[words.index("--address") + 1] = address.partition("=")[2]
    if words[0] == "submit":
        words[1] = str(ROOT / words[1]) if words[1].startswith("jobs/") else words[1]
        words += [f"--set={one}" for one in SMALL]
    done = orchestrate(*words, env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "page", [name for name in map(page_name, PAGES) if to_run(name) and "tutorials/" not in name]
)
def test_a_pages_commands_run(page, folder, mxnet):
    for command in to_run(page):
        program, *words = shlex.split(command)
        if program.removeprefix(".venv/bin/") == "orchestrate":
            assert run_orchestrate(words) or "--output" in words
            continue
        assert program == "python", f"nothing runs {command}"
        env = {"LD_LIBRARY_PATH": str(mxnet.folder / "native"), "PATH": os.defpath}
        said = subprocess.check_output([mxnet.folder / "bin" / program, *words], env=env, cwd=ROOT)
        assert said.startswith(b'{"status": "ok"')
