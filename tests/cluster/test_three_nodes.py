"""Sweeps and faults on a real cluster. The tests run in order, and the last ones break it."""

import os
import re
import shlex
import signal

import pytest
import yaml
from support.commands import ROOT
from support.docker import docker
from support.manual import commands
from support.processes import until

WORKERS = ("worker-1", "worker-2")
# Each step touches a file on its node, so that a test can tell when a trial is under way.
SLOW = "model: delay.py:net, input: 8, args: {ms: 50, flag: /tmp/busy}"


def wait_until_busy(cluster, node):
    cluster.on(node, "rm", "-f", "/tmp/busy")
    for _ in range(2):
        until(lambda: cluster.on(node, "sh", "-c", "rm /tmp/busy && echo yes", check=False))


def assert_idle(cluster, *nodes):
    until(lambda: not any(map(cluster.workers, nodes)), seconds=10)


def test_a_sweep_over_each_node_and_across_both(cluster):
    job = """
    placement: each_node
    defaults: {model: "looks_around.py:net", input: 8, mode: training, learning_rate: 0.1}
    benchmarks:
      - {nodes: [1, 2, 3]}
      - {nodes: 2, kvstore: dist_device_sync, api: module}
      - {nodes: all, kvstore: dist_async, api: executor}
      - {nodes: 2, mode: kvstore}
    measure: {repeats: 1, warmup: 2, steps: 20}
    """
    results = cluster.finish(cluster.submit("sweep", job), "sweep")["results"]
    assert [(one["node"], one["status"]) for one in results] == [
        *((node, "ok") for node in WORKERS),
        ("worker-1+worker-2", "ok"),
        (None, "skipped"),
        *[("worker-1+worker-2", "ok")] * 3,
    ]
    single, _, synchronous, too_wide, device_sync, _, exchange = results
    assert too_wide["reason"] == "needs 3 nodes of one kind and the cluster has 2"

    timings = {one["case_id"]: one["timing"] for one in cluster.trials("sweep")}
    assert synchronous["case"]["kvstore"] == "dist_sync"
    for timing in (timings[synchronous["id"]], timings[device_sync["id"]]):
        assert timing["weights_after"][0] == timing["weights_after"][1] != timing["weights_before"]
        assert (timing["steps"], timing["work"]) == (20, 64)
    (scaling,) = synchronous["scaling"]
    speedup = synchronous["throughput"]["mean"] / single["throughput"]["mean"]
    assert (scaling["kind"], scaling["efficiency"]["mean"]) == ("weak", pytest.approx(speedup / 2))
    moved = 2 * 4 * exchange["parameters"] / 1e9
    assert exchange["bandwidth"]["mean"] == pytest.approx(moved / exchange["seconds_per_step"])
    assert exchange["throughput"] is None
    assert_idle(cluster, *WORKERS)


@pytest.mark.usefixtures("torch_cluster")
def test_a_torchrun_script_runs_unchanged_over_two_nodes(cluster):
    job = r"""
    defaults: {mode: command, nodes: 2}
    benchmarks:
      - command: [python ddp_script.py, torchrun --nproc-per-node 2 ddp_script.py]
        metrics: {ranks: {pattern: 'sum of ranks: (\S+)', unit: ranks}}
    measure: {repeats: 1}
    """
    results = cluster.finish(cluster.submit("script", job), "script")["results"]
    assert [one["metrics"]["ranks"]["mean"] for one in results] == [1 + 2, 1 + 2 + 3 + 4]
    assert_idle(cluster, *WORKERS)


@pytest.mark.usefixtures("torch_cluster")
def test_acceptance_names_a_slow_node_after_a_retest_and_a_missing_one(cluster):
    job = """
    placement: each_node
    expect: {nodes: [worker-1, worker-2, worker-3]}
    benchmarks:
      - {model: delay.py:net, input: 8, args: {slow_on: worker-2}}
      - {model: all_reduce, engine: torch, nodes: 2, message_size: 4 MiB}
      - {model: for_torch.py:dense, engine: torch, input: 8, mode: training, nodes: 2}
    measure: {repeats: 1, warmup: 2, steps: 15}
    """
    report = cluster.finish(cluster.submit("delivery", job), "delivery", code=1)
    missing, slow = (fault["text"] for fault in report["acceptance"]["faults"])
    assert missing.startswith("worker-3 is missing.")
    assert re.match(r"worker-2 is 3\d% below its peers \(.*reproduced", slow)
    assert "not reproduced" not in slow

    *_, all_reduce, training = report["results"]
    assert (all_reduce["node"], all_reduce["conditions"]["transport"]) == (
        "worker-1+worker-2",
        "Gloo over TCP",
    )
    assert all_reduce["bandwidth"]["mean"] == pytest.approx(
        2**22 / 1e9 / all_reduce["seconds_per_step"]
    )
    (timing,) = (
        one["timing"] for one in cluster.trials("delivery") if one["case_id"] == training["id"]
    )
    assert timing["weights_after"][0] == timing["weights_after"][1] != timing["weights_before"]


def test_the_rayjobs_entry_command(cluster):
    entry = yaml.safe_load((ROOT / "k8s" / "rayjob.yaml").read_text())["spec"]["entrypoint"]
    head = cluster.container("head")
    docker("cp", ROOT / "k8s", f"{head}:/job")
    small = ["device=cpu", "batch_size=2", "input=3x32x32", "mode=inference", "only.nodes=*-2"]
    small += ["measure.repeats=1", "measure.warmup=1", "measure.steps=2"]
    run = cluster.start(*shlex.split(entry), *(f"--set={one}" for one in small))
    assert "Report: runs/first-sweep-" in run.communicate()[0]
    assert run.returncode == 0
    assert '"node":"worker-2"' in cluster.on("head", "sh", "-c", "cat runs/first-*/trials.jsonl")


def test_the_docs_first_run_on_the_compose_cluster(cluster):
    (command,) = (one for one in commands("clusters") if one.startswith("docker compose exec"))
    small = ["--set=measure.repeats=1", "--set=input=3x32x32"]
    said = cluster.compose("exec", "-T", *shlex.split(command)[3:], *small)
    assert "resnet18_v1 inference, batch 1" in said


def test_a_missing_token_gets_its_remedy(cluster):
    run = cluster.start("env", "-u", "RAY_AUTH_TOKEN", "orchestrate", "doctor", "--address=head")
    assert "wants its token. Set RAY_AUTH_TOKEN" in run.communicate(timeout=30)[0]


def test_killing_one_rank_costs_one_attempt_which_the_report_shows(cluster):
    job = f"benchmarks: [{{{SLOW}, mode: training, nodes: 2}}]\nmeasure: {{repeats: 1, warmup: 1, steps: 80}}"
    run = cluster.submit("rank", job)
    wait_until_busy(cluster, "worker-2")
    os.kill(min(cluster.workers("worker-2")), signal.SIGKILL)
    (result,) = cluster.finish(run, "rank")["results"]
    assert (result["status"], result["trials"]) == ("ok", 1)
    assert any(
        "ended as lost: the worker was killed by signal 9" in note for note in result["notes"]
    )
    assert_idle(cluster, *WORKERS)


def test_a_killed_nodes_trials_move_unless_they_are_about_that_node(cluster):
    job = f"benchmarks: [{{{SLOW}}}, {{{SLOW}, nodes: 2}}]\nmeasure: {{repeats: 2, warmup: 1, steps: 40}}"
    run = cluster.submit("killed", job)
    wait_until_busy(cluster, "worker-2")
    docker("kill", cluster.container("worker-2"))
    report = cluster.finish(run, "killed", code=1)
    alone, together = report["results"]
    assert list(report["set_aside"]) == ["worker-2"]
    assert (alone["status"], alone["trials"]) == ("ok", 2)
    assert together["status"] == "failed"
    assert "worker-2 was quarantined" in together["reason"]
    assert_idle(cluster, "worker-1")

    docker("start", cluster.container("worker-2"))
    cluster.wait_for_workers()
    resumed = cluster.start("orchestrate", "resume", "killed", "--address=auto")
    assert [one["trials"] for one in cluster.finish(resumed, "killed")["results"]] == [2, 2]


def test_a_node_that_is_cut_off_stops_its_worker_and_is_named(cluster):
    job = f"placement: each_node\nbenchmarks: [{{{SLOW}}}]\nmeasure: {{repeats: 1, warmup: 1, steps: 100}}"
    run = cluster.submit("cut", job)
    wait_until_busy(cluster, "worker-1")
    docker("network", "disconnect", cluster.network, cluster.container("worker-1"))
    cut, other = cluster.finish(run, "cut", code=1)["results"]
    assert (cut["node"], cut["status"], cut["throughput"]) == ("worker-1", "failed", None)
    assert "worker-1 was quarantined" in cut["reason"]
    assert (other["status"], other["trials"]) == ("ok", 1)
    assert_idle(cluster, *WORKERS)
