import os
import shutil
import subprocess
import sys

import pytest
from support.commands import (
    COMMAND,
    Submitted,
    orchestrate,
    standing_ray,
    start,
    submit,
    trials_in,
    until,
)
from support.needs import need

JOB = """
benchmarks: [{model: "looks_around.py:net", input: 8, device: cpu}]
measure: {repeats: 3, warmup: 1, steps: 3}
"""
pytestmark = pytest.mark.usefixtures("mxnet")


def test_after_a_kill_and_a_torn_line_no_trial_is_lost_or_repeated(home):
    (home / "job.yaml").write_text(JOB)
    killed = start("submit", "job.yaml", "--out", "run")
    until(lambda: trials_in("run"))
    refused = orchestrate("resume", "run")
    killed.kill()
    killed.communicate()
    assert refused.returncode == 2
    assert "Another process is writing run" in refused.stderr

    before = trials_in("run")
    with (home / "run" / "trials.jsonl").open("a") as file:
        file.write('{"status":"ok","reas')
    for original in ("job.yaml", "looks_around.py", "small.py"):
        (home / original).write_text("changed since")
    (stored,) = home.glob("run/models/*/small.py")
    stored.write_text(stored.read_text() + "#")
    assert "have changed" in orchestrate("resume", "run").stderr
    stored.write_text(stored.read_text()[:-1])

    address, env = standing_ray()
    other = shutil.copytree(home / "run", home / "other") / "run.json"
    other.write_text(other.read_text().replace("@sha256:", "@sha256:0"))
    assert "mxnet-cpu differs" in orchestrate("resume", "other", address, env=env).stderr

    run = Submitted(home / "run", orchestrate("resume", "run"))
    assert run.done.returncode == 0, run.done.stderr
    assert run.trials[: len(before)] == before
    assert sorted(one["number"] for one in run.trials) == [0, 1, 2]
    assert "finished already" in orchestrate("resume", "run").stderr


def test_a_full_disk_stops_the_run_and_it_goes_on_elsewhere(home):
    need(os.geteuid() == 0 and shutil.which("unshare"), "root, to mount a small disk")
    (home / "job.yaml").write_text(JOB)
    (home / "small").mkdir()
    script = (
        'mount -t tmpfs -o size=28k none small && "$@"; code=$?; cp -r small/run run; exit $code'
    )
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *COMMAND]
    full = subprocess.run(
        [*command, "submit", "job.yaml", "--out", "small/run"], capture_output=True, text=True
    )
    assert full.returncode == 1
    assert "No space left on device" in full.stderr
    assert "orchestrate resume small/run" in full.stderr
    address, env = standing_ray()
    run = Submitted(home / "run", orchestrate("resume", "run", address, env=env))
    assert (run.done.returncode, run.results[0]["trials"], len(run.trials)) == (0, 3, 3)


def test_heavy_work_on_a_trials_cores_is_noticed_and_the_run_still_ends(home):
    job = "benchmarks: [{model: delay.py:net, input: 8, device: cpu}]\n"
    # The threshold grows with the cores that a trial has.
    two_cores = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    with subprocess.Popen([*two_cores, sys.executable, "-c", "while True: pass"]) as hog:
        try:
            run = submit(
                home, job + "measure: {repeats: 2, warmup: 1, steps: 30}", prefix=two_cores
            )
        finally:
            hog.kill()
    assert (run.results[0]["disturbed"], run.results[0]["trials"], len(run.trials)) == (True, 2, 4)
    assert "other programs used its cores" in run.done.stdout
