"""A bundle, run by another user with no network, an empty home and no Python."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.commands import MODELS, QUICK, ROOT, orchestrate, report_in
from support.needs import need, need_index

pytestmark = pytest.mark.alone
_BARE = """
ip link set lo up
for python in /usr/bin/python3.*; do mount --bind /dev/null $python; done
for folder in "$1" "$2" "$3"; do [ ! -d "$folder" ] || mount -t tmpfs none "$folder"; done
shift 3
exec setpriv --reuid=4321 --regid=4321 --clear-groups env -i PATH=/usr/bin:/bin HOME=$PWD/home "$@"
"""


@pytest.fixture
def vendor():
    need(os.geteuid() == 0 and shutil.which("ip"), "root and ip, to take the network away")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        (Path(name) / "home").mkdir()
        subprocess.run(["chown", "-R", "4321", name], check=True)
        yield Path(name)


def run_bare(folder, *words, code=0):
    hidden = [ROOT, Path.home(), "/tmp"]
    done = subprocess.run(
        ["unshare", "--net", "--mount", "sh", "-ec", _BARE, "sh", *hidden, "sh", *words],
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stdout) == (code, False), done.stdout
    return done.stdout


def test_it_runs_with_its_code_data_and_requirements_and_notices_damage(home, vendor, fashion):
    need_index()
    (home / "job.yaml").write_text(
        f"defaults: {{device: cpu, input: 784, model: {MODELS}/small.py:dense}}\n"
        f"benchmarks: [{{data: {fashion}}}, {{requirements: [humanize]}}]\n" + QUICK
    )
    file = vendor / "for vendor.run"
    file.write_text("#!/bin/sh\n# A bundle of orchestrate 0.2.0, which may be replaced")
    made = orchestrate("bundle", "job.yaml", "--output", file, "--set=batch_size=5")
    with file.open("rb") as content:
        assert made.stdout.split()[0] == hashlib.file_digest(content, "sha256").hexdigest()

    run_bare(vendor, file.name, "--out=run")
    results = report_in(vendor / "run")["results"]
    assert [(one["status"], one["case"]["batch_size"]) for one in results] == [("ok", 5)] * 2
    assert "humanize" in results[1]["conditions"]["requirements"]
    assert "<svg" in (vendor / "run" / "report.html").read_text()
    assert "2 cases to run" in run_bare(vendor, file.name, "plan")
    assert "files are fixed" in run_bare(vendor, file.name, "--set", "model=other.py:f", code=2)

    shutil.rmtree(vendor / "home" / ".cache")
    with file.open("r+b") as content:
        content.seek(file.stat().st_size // 2)
        content.write(b"damage")
    assert "it is damaged" in run_bare(vendor, file.name, code=1)
    os.truncate(file, 10**7)
    assert "cut short" in run_bare(vendor, file.name, code=1)
    assert not list(vendor.glob("home/.cache/*/bundles/*"))


@pytest.mark.large
def test_it_runs_a_hugging_face_model(home, vendor):
    need_index()
    (home / "job.yaml").write_text(
        "benchmarks: [{model: hf:distilbert/distilgpt2, pretrained: true, batch_size: 1, sequence_length: 8, device: cpu}]\n"
        + QUICK
    )
    assert orchestrate("bundle", "job.yaml", "--output", vendor / "job.run").returncode == 0
    run_bare(vendor, "job.run", "--out=run")
    assert report_in(vendor / "run")["results"][0]["conditions"]["weights"] == "pretrained"
