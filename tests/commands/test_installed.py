"""The package as users get it, away from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT
from support.needs import need
from uv import find_uv_bin

from orchestrator.api.examples import examples


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.large)])
def test_an_installed_package_runs_a_job(mxnet, tmp_path, source):
    uv = find_uv_bin()
    if source == "wheel":
        call(uv, "build", "--out-dir", tmp_path, cwd=ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        need(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
        package = f"git+{ROOT.as_uri()}"
    call(uv, "venv", "--python", sys.executable, "env", cwd=tmp_path)
    call(uv, "pip", "install", "--python", "env/bin/python", package, cwd=tmp_path)
    assert not list(tmp_path.glob("env/lib/*/site-packages/mxnet"))

    command = tmp_path / "env" / "bin" / "orchestrate"
    assert call(command, "--version", cwd=tmp_path).startswith("orchestrate 0.")
    names = [line.split()[0] for line in call(command, "init", "--list", cwd=tmp_path).splitlines()]
    assert set(names) == set(examples())
    for name in names:
        call(command, "init", name, cwd=tmp_path)
        written = tmp_path / examples()[name].name
        assert written.read_text().endswith(examples()[name].read_text())

    small = ["input=3x32x32", "device_count=1", "measure.repeats=1", "measure.steps=2"]
    call(command, "submit", "resnet.yaml", *(f"--set={one}" for one in small), cwd=tmp_path)
    (report,) = tmp_path.glob("runs/resnet-*/report.json")
    measured = [one for one in json.loads(report.read_text())["results"] if one["throughput"]]
    assert {one["case"]["mode"] for one in measured} == {"inference", "training"}
