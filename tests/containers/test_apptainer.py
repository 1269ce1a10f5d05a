"""Jobs in real Apptainer containers, made from the tests' Docker base."""

import os
import shutil
import signal
import subprocess

import psutil
import pytest
from support.commands import QUICK, orchestrate, start, submit, trials_in
from support.docker import base_archive
from support.isolation import assert_isolated
from support.needs import need
from support.processes import assert_gone, until


@pytest.fixture(scope="module")
def env():
    need(shutil.which("apptainer"), "Apptainer")
    variables = {"ORCHESTRATE_BASE_IMAGE": f"docker-archive:{base_archive()}"}
    done = orchestrate("image", "build", "mxnet-cpu", "--runtime=apptainer", env=variables)
    assert done.stdout.startswith("mxnet-cpu@sha256:"), done.stderr
    return variables


def test_auto_takes_it_once_built_and_a_trial_can_do_nothing_else(home, env, fashion):
    job = f"""
    benchmarks:
      - {{model: "looks_around.py:net", device: cpu, input: 784, data: {fashion}, env: {{ODD: "$(a) 'b',c"}}}}
    measure: {{repeats: 2, warmup: 1, steps: 3}}
    """
    run = submit(home, job, env=env | {"APPTAINER_BIND": "/nowhere"})
    assert "apptainer (it has the image)" in run.done.stderr
    assert (run.results[0]["status"], run.results[0]["runtime"]) == ("ok", "apptainer")
    log = (run.folder / run.trials[0]["log"]).read_text()
    assert_isolated(log)
    assert "built: mxnet-cpu" in orchestrate("doctor", env=env).stdout


def test_a_trial_agrees_with_the_process_runtime(home, env, mxnet):
    job = (
        "benchmarks: [{model: delay.py:net, input: 8}]\nmeasure: {repeats: 1, warmup: 5, steps: 50}"
    )
    contained, plain = (
        submit(home, job, f"--runtime={name}", out=name, env=env).results[0]["throughput"]["mean"]
        for name in ("apptainer", "process")
    )
    assert contained == pytest.approx(plain, rel=0.1)


def test_nothing_outlives_a_killed_driver(home, env):
    (home / "job.yaml").write_text(
        "benchmarks: [{model: delay.py:net, input: 8}]\nmeasure: {repeats: 99, warmup: 1, steps: 50}"
    )
    run = start("submit", "job.yaml", "--out=run", "--runtime=apptainer", env=env)
    until(lambda: trials_in("run"))
    family = psutil.Process(run.pid).children(recursive=True)
    os.kill(run.pid, signal.SIGKILL)
    assert_gone(family)


def test_a_users_image_is_a_path_from_the_job_and_needs_apptainer(home, env):
    subprocess.run(
        ["apptainer", "-q", "build", "--sandbox", "own", env["ORCHESTRATE_BASE_IMAGE"]], check=True
    )
    (home / "own" / "etc" / "figure").write_text("42 items/s")
    job = (
        """
    benchmarks:
      - {mode: command, command: cat /etc/figure, image: ./own, metrics: {speed: {pattern: '(\\d+) items', unit: items/s}}}
    """
        + QUICK
    )
    (result,) = submit(home, job).results
    assert (result["runtime"], result["metrics"]["speed"]["mean"]) == ("apptainer", 42)
    refused = submit(home, job, "--runtime=docker", out="other", code=2)
    assert "image: ./own needs Apptainer" in refused.done.stderr
