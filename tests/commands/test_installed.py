"""The package as users get it, away from the checkout."""

import json
import shutil
import subprocess
import sys

import pytest
from support.commands import ROOT
from support.needs import need
from uv import find_uv_bin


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
    call(command, "init", "profile", cwd=tmp_path)
    small = ["data=synthetic", "device=cpu", "profile=no", "measure.repeats=1", "measure.steps=2"]
    call(command, "submit", "profile.yaml", *(f"--set={one}" for one in small), cwd=tmp_path)
    (report,) = tmp_path.glob("runs/profile-*/report.json")
    assert json.loads(report.read_text())["results"][0]["throughput"]["mean"] > 0
