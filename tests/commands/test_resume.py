import json
import os
import shutil
import subprocess
import sys

import pytest
from support.commands import (
    COMMAND,
    RELEASED,
    Submitted,
    orchestrate,
    standing_ray,
    start,
    submit,
    trials_in,
)
from support.needs import need
from support.processes import until

from orchestrator import load_job, plan

JOB = """
benchmarks: [{model: "looks_around.py:net", input: 8, device: cpu}]
measure: {repeats: 3, warmup: 1, steps: 3}
"""
pytestmark = pytest.mark.usefixtures("mxnet")


def resume(run, *options):
    address, env = standing_ray()
    return orchestrate("resume", run.folder, address, *options, env=env)


def ending(run):
    """The report and the record agree on it."""
    (found,) = {
        json.loads((run.folder / name).read_text())["ending"]
        for name in ("run.json", "report.json")
    }
    return found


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


def test_a_budget_that_leaves_a_required_case_unmeasured_fails_until_it_gets_more(home):
    job = """
    benchmarks: [{model: delay.py:net, input: 8, device: cpu, args: {ms: [200, 201]}, required: true}]
    measure: {repeats: 1, warmup: 1, steps: 5, budget: 1s}
    """
    run = submit(home, job, standing=True, code=1)
    assert "orchestrate resume run --address" in run.done.stderr
    assert run.done.stderr.endswith("--budget 1h\n")
    assert ending(run) == "incomplete"
    assert resume(run).returncode == 1
    assert resume(run, "--budget=5m").returncode == 0
    assert (ending(run), [one["trials"] for one in run.results]) == ("complete", [1, 1])


def test_a_run_whose_log_is_deleted_under_it_fails_and_is_resumed(home):
    (home / "job.yaml").write_text(JOB)
    address, env = standing_ray()
    running = start("submit", "job.yaml", "--out", "run", address, env=env)
    until(lambda: trials_in("run"))
    (home / "run" / "trials.jsonl").unlink()
    run = Submitted(home / "run", None)
    assert "This run is incomplete: it lacks" in running.communicate()[0]
    assert (running.returncode, ending(run)) == (1, "incomplete")
    assert resume(run).returncode == 0
    assert (ending(run), run.results[0]["trials"]) == ("complete", 3)


def test_a_failed_case_is_taken_again_once_its_cause_is_repaired(home):
    (home / "net.py").write_text(
        "import os\nfrom small import dense\n\ndef net():\n"
        f"    if not os.path.exists('{home}/mended'):\n"
        "        raise RuntimeError('the licence server is out of memory')\n    return dense()\n"
    )
    run = submit(home, JOB, "--set=model=net.py:net", standing=True, code=1)
    assert (ending(run), run.results[0]["status"]) == ("incomplete", "failed")
    (home / "mended").touch()
    assert resume(run).returncode == 0
    (result,) = run.results
    assert (ending(run), result["trials"]) == ("complete", 3)
    assert "ended as failed: RuntimeError" in result["mishaps"][0]


def test_data_that_has_changed_is_not_pooled_with_the_old(home, fashion):
    data = shutil.copytree(fashion, home / "data")
    run = submit(
        home, JOB, "--set=data=data", "--set=input=784", "--set=measure.repeats=2", standing=True
    )
    log = run.folder / "trials.jsonl"
    log.write_text(log.read_text().splitlines(keepends=True)[0])
    labels = data / "train-labels-idx1-ubyte.gz"
    original = labels.read_bytes()
    labels.write_bytes(original[:-1] + b"!")
    refused = resume(run)
    assert (refused.returncode, len(run.trials)) == (1, 1)
    assert "differs from what the stored run had" in refused.stderr
    labels.write_bytes(original)
    assert resume(run).returncode == 0
    assert len(run.results[0]["conditions"]["data set"]) == 12


def test_a_run_of_the_first_release_is_resumed(home):
    released = RELEASED / "interrupted"
    run = Submitted(shutil.copytree(released, home / "run"), None)
    # As if it had run here.
    (here,) = plan(
        load_job(
            run.folder / "job.yaml", ["model=pool_dense", "args={}", "input=1x8x8", "device=cpu"]
        )
    )
    stored = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(
        json.dumps(stored).replace(stored["cases"][0]["hardware"], here.hardware)
    )
    assert resume(run, "--budget=6s").returncode == 0
    assert run.trials[:3] == trials_in(released)
    assert run.results[0]["trials"] > 3


def test_a_full_disk_stops_the_run_and_it_goes_on_elsewhere(home):
    need(os.geteuid() == 0 and shutil.which("unshare"), "root, to mount a small disk")
    (home / "job.yaml").write_text(JOB)
    (home / "small").mkdir()
    script = (
        'mount -t tmpfs -o size=32k none small && "$@"; code=$?; cp -r small/run run; exit $code'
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


def test_heavy_work_on_a_trials_cores_gets_each_trial_three_attempts(home):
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
    assert (run.results[0]["disturbed"], run.results[0]["trials"], len(run.trials)) == (True, 2, 6)
    assert "other programs used its cores" in run.done.stdout
