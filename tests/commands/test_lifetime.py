"""What a run starts, what it listens on, and what is left when it ends."""

import ipaddress
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import psutil
import pytest
from support.commands import COMMAND, QUICK, orchestrate, standing_ray, start, submit, trials_in
from support.needs import need
from support.processes import assert_gone, until

SMALL = "benchmarks: [{model: small.py:dense, input: 8, device: cpu}]\n" + QUICK
pytestmark = pytest.mark.usefixtures("mxnet")


def test_the_embedded_ray_binds_and_dials_loopback_only(home):
    need(shutil.which("strace") and shutil.which("ip") and os.geteuid() == 0, "strace, ip and root")
    # In a network of its own with a default route to nowhere, so a slip shows but goes nowhere.
    network = (
        "ip link set lo up && ip link add v0 type veth peer name v1 && ip link set v0 up && "
        "ip addr add 192.0.2.1/24 dev v0 && ip route add default dev v0 && "
        'exec strace -f -qq --seccomp-bpf -e trace=bind,connect -o calls "$@"'
    )
    submit(home, SMALL, prefix=["unshare", "--net", "sh", "-c", network, "sh"])
    found = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (home / "calls").read_text())
    assert found
    assert all(ipaddress.ip_address(one.removeprefix("::ffff:")).is_loopback for one in found)


def test_a_second_run_waits_for_the_first_and_says_so(home):
    (home / "job.yaml").write_text(SMALL)
    runs = [start("submit", "job.yaml", "--out", name) for name in "ab"]
    said = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], said
    assert re.search(r"Waiting: CPU-\d+ is in use by the run \S+/[ab] \(process", said)
    first, second = sorted(
        (json.loads((home / name / "run.json").read_text()) for name in "ab"),
        key=lambda run: run["started"],
    )
    assert first["ended"] < second["started"]


@pytest.mark.parametrize(
    "how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=str
)
def test_a_stopped_run_keeps_its_trials_and_leaves_no_process(home, how):
    (home / "job.yaml").write_text(
        f"benchmarks: [{{model: delay.py:net, input: 8, args: {{flag: {home}/busy}}}}]\n"
        "measure: {repeats: 50, warmup: 1, steps: 50}"
    )
    run = start("submit", "job.yaml", "--out", "run", "--set", "device=cpu")
    until(lambda: trials_in("run"))
    (home / "busy").unlink()
    until((home / "busy").exists)
    family = psutil.Process(run.pid).children(recursive=True)
    # A terminal sends Ctrl-C and its hang-up to the whole group.
    (os.killpg if how in (signal.SIGINT, signal.SIGHUP) else os.kill)(run.pid, how)
    _, said = run.communicate()
    assert_gone(family)
    assert "Traceback" not in said
    assert ("orchestrate resume run" in said) == (how != signal.SIGKILL)
    assert run.returncode == (-how if how == signal.SIGKILL else 130)
    (result,) = json.loads(orchestrate("report", "run", "--format", "json").stdout)["results"]
    assert result["trials"] == len({one["id"] for one in trials_in("run")})
    assert result["missing_trials"] == 50 - result["trials"]
    assert (home / "run" / "report.html").exists() == (how != signal.SIGKILL)


def test_a_run_under_nohup_with_no_reader_and_little_address_space_ends_with_its_report(home):
    (home / "job.yaml").write_text(SMALL.replace("repeats: 1", "repeats: 4"))
    limited = ["nohup", "sh", "-c", 'ulimit -v 67108864 && exec "$@"', "sh", *COMMAND]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    run = subprocess.Popen(
        [*limited, "submit", "job.yaml", "--out=run"], start_new_session=True, **pipes
    )
    run.stdout.readline()
    run.stdout.close()
    until(lambda: trials_in("run"))
    os.killpg(run.pid, signal.SIGHUP)
    assert (run.wait(), len(trials_in("run"))) == (0, 4)
    page = (home / "run" / "report.html").read_text()
    assert "The charts could not be drawn" in page
    assert "small.py:dense inference" in page


@pytest.mark.parametrize("size", ["4k", "12k"])
def test_a_full_disk_at_the_start_leaves_nothing_in_the_way(home, size):
    need(os.geteuid() == 0 and shutil.which("unshare"), "root, to mount a small disk")
    (home / "small").mkdir()
    script = f'mount -t tmpfs -o size={size} none small && "$@"; code=$?; ls -A small; exit $code'
    prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
    run = submit(home, SMALL, out="small/run", prefix=prefix, standing=True, code=1)
    assert "No space left on device. Mend that, and submit again." in run.done.stderr
    assert run.done.stdout == ""


def test_a_job_runs_on_an_existing_cluster_and_leaves_it_up(home):
    run = submit(home, SMALL, "--set=model=tells_its_origin.py:net", standing=True)
    assert run.results[0]["status"] == "ok"
    assert f'"nice": {os.nice(0)},' in (run.folder / run.trials[0]["log"]).read_text()
    address, env = standing_ray()
    assert "1 case to run" in orchestrate("plan", "job.yaml", address, env=env).stdout
    refused = orchestrate("plan", "job.yaml", address, env=env | {"RAY_AUTH_TOKEN": "cd" * 32})
    assert refused.returncode == 1
    assert "wants its token" in refused.stderr


def test_a_low_priority_is_said_and_recorded(home):
    run = submit(home, SMALL, prefix=["nice", "-n", str(15 - os.nice(0))])
    assert "trials run at nice 15" in run.done.stderr
    assert run.results[0]["conditions"]["niceness"] == "15"


def test_a_wrong_address_is_named(home):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    assert (
        f"Nothing answers at {address}"
        in submit(home, SMALL, "--address", address, code=1).done.stderr
    )


def test_bad_input_and_plan_never_import_ray(home):
    (home / "ray.py").write_text("raise SystemExit('Ray was imported')")
    bad = submit(home, SMALL, "--set", "kvstore=locl", code=2)
    assert (
        bad.done.stderr
        == "--set kvstore=locl: kvstore: 'locl' is not a known value. Did you mean local?\n"
    )
    assert not bad.folder.exists()
    (case,) = json.loads(orchestrate("plan", "job.yaml", "--format", "json").stdout)["cases"]
    assert (case["status"], case["reason"], case["case"]["batch_size"]) == ("planned", None, 32)


def test_a_job_in_which_everything_runs_out_of_memory_exits_1(home):
    run = submit(home, SMALL, "--set=model=faulty.py:too_big", standing=True, code=1)
    assert "Nothing was measured." in run.done.stdout


def test_a_job_with_nothing_to_run_exits_1(home):
    run = submit(home, SMALL, "--set", "dtype=float16", code=1)
    assert run.results[0]["status"] == "skipped"
