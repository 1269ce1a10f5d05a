"""Workers that are kept between trials, and what each trial has of its own."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
from support.commands import until
from support.docker import IMAGES, built, docker, trial_containers
from support.simulated import job

from orchestrator.analysis.telemetry import disturbance
from orchestrator.node.agent import Agent
from orchestrator.node.launch import may_fork
from orchestrator.node.runtime import WORKER
from orchestrator.planning.seats import cpu_seat
from orchestrator.records.hardware import Seat
from orchestrator.records.run import Software
from orchestrator.records.trial import Meeting, Order
from orchestrator.spec.job import TrialMeasure
from orchestrator.spec.settle import settle

TELLS = "tells_its_origin.py:net"
SEAT = Seat(node="a", gpus=(), cpus=(), threads=1)


def order_for(keys, runtime="process", device="cpu", seat=None, **changes):
    loaded = job(json.dumps({"benchmarks": [{"input": "3x8x8", "model": TELLS} | keys]}))
    ((case, measure, *_),) = loaded.cases
    source = loaded.models.get(case.model)
    fields = {
        "trial": "a",
        "case_id": "a",
        "cohort": 0,
        "purpose": "timing",
        "case": settle(case, device, case.device_count, case.nodes),
        "measure": measure.model_copy(update={"warmup": 0, "steps": 1}),
        "seat": seat or SEAT,
        "node_rank": 0,
        "meeting": Meeting(address="127.0.0.1", root_address="127.0.0.1", port=29878, token="t"),
        "runtime": runtime,
        "model_hash": source and source.digest,
        "weights_hash": None,
        "data_folder": None,
    }
    return Order(**fields | changes), source


def origin(outcome):
    return json.loads(outcome.log.partition("ORIGIN ")[2].splitlines()[0])


class Trials:
    def __init__(self, agent, runtime):
        self._agent, self.runtime = agent, runtime

    def outcome(self, keys=None, **changes):
        seat = cpu_seat(self._agent.inventory(), 1)
        order, source = order_for(keys or {}, self.runtime, seat=seat, **changes)
        software = Software(hardware="a", name="mxnet-cpu", is_image=False, runtime=self.runtime)
        self._agent.prepare([software], False, source)
        return self._agent.run(order)

    def __call__(self, keys=None, **changes):
        outcome = self.outcome(keys, **changes)
        assert outcome.reply.status == "ok", outcome.log
        assert (outcome.log.count("ORIGIN"), "idle" in outcome.log) == (1, False)
        return origin(outcome) | {"forked": outcome.reply.setup.forked}


@pytest.fixture(params=["process", "docker"])
def trial(request, mxnet, home, monkeypatch):
    if request.param == "docker":
        built("mxnet-cpu")
        monkeypatch.setenv(*next(iter(IMAGES.items())))
    with closing(Agent("a test")) as agent:
        yield Trials(agent, request.param)


def test_cases_share_a_parent_and_a_cases_trials_do_not(trial):
    first, other_case, again = trial(), trial(case_id="b"), trial(cohort=1)
    assert first["luck"] == other_case["luck"] != again["luck"]
    assert trial(case_id="b", cohort=1)["luck"] == again["luck"]
    assert len({one["pid"] for one in (first, other_case, again)}) == 3
    assert len({(one["parent"], one["host"]) for one in (first, other_case, again)}) == 1
    assert [(one["forked"], one["found"]) for one in (first, other_case, again)] == [(True, [])] * 3
    assert (first["home"] != other_case["home"]) == (trial.runtime == "docker")


def test_a_forked_trial_computes_with_the_threads_of_a_fresh_one(trial, monkeypatch):
    forked = trial()
    monkeypatch.setattr("orchestrator.node.launch.may_fork", lambda _: False)
    fresh, next_fresh = trial(), trial(case_id="b")
    assert (forked["forked"], fresh["forked"]) == (True, False)
    assert (forked["openmp"], forked["threads"]) == (fresh["openmp"], fresh["threads"])
    assert fresh["luck"] != next_fresh["luck"]
    assert (fresh["parent"], fresh["host"]) == (next_fresh["parent"], next_fresh["host"])


def test_a_crash_or_a_killed_idle_worker_costs_the_next_trial_nothing(trial):
    assert "signal 6" in trial.outcome({"model": "faulty.py:crashes"}).reply.reason
    before = trial(case_id="b")
    if trial.runtime == "docker":
        docker("kill", before["host"])
        until(lambda: before["host"] not in trial_containers())
    else:
        os.kill(before["parent"], signal.SIGKILL)
        until(lambda: psutil.Process(before["parent"]).status() == psutil.STATUS_ZOMBIE)
    assert trial(case_id="c")["luck"] != before["luck"]


@pytest.mark.parametrize("trial", ["process"], indirect=True)
def test_nothing_of_a_trial_runs_on_beside_the_next(trial):
    assert not psutil.pid_exists(trial({"args": {"leave": True}})["daemon"])
    hung = trial.outcome({"args": {"hang": True}}, case_id="b", measure=TrialMeasure(timeout=2))
    assert hung.reply.status == "timeout"
    assert not psutil.pid_exists(origin(hung)["pid"])


@pytest.mark.parametrize("trial", ["process"], indirect=True)
def test_an_old_worker_that_has_lost_its_gpus_costs_no_attempt(trial, home):
    keys = {"args": {"stale": str(home / "stale")}}
    before = trial(keys)
    (home / "stale").touch()
    outcome = trial.outcome(keys, case_id="b")
    assert (outcome.reply.status, "it sees no GPU" in outcome.log) == ("ok", True)
    assert origin(outcome)["parent"] != before["parent"]


@pytest.mark.parametrize("trial", ["process"], indirect=True)
def test_a_long_tmpdir_leaves_room_for_sockets_and_silence_ends_an_idle_worker(
    trial, home, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(home))
    seen = trial()
    assert len(seen["tmpdir"] + "/pymp-12345678/listener-12345678") <= 107
    monkeypatch.setattr("orchestrator.node.agent.SILENCE_SECONDS", 0)
    until(lambda: not psutil.pid_exists(seen["parent"]), seconds=10)


@pytest.mark.parametrize("trial", ["process"], indirect=True)
def test_what_a_model_writes_beside_itself_reaches_no_later_trial(trial):
    for cohort in range(2):
        outcome = trial.outcome({"model": "faulty.py:leaves_a_file"}, cohort=cohort)
        assert outcome.reply.status == "ok", outcome.log


@pytest.mark.parametrize("what", ["trial", "all"])
def test_a_stop_inside_the_window_disturbs_a_trial(trial, what):
    keys = {"model": "delay.py:net", "args": {"ms": 20}}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(trial.outcome, keys, measure=TrialMeasure(warmup=1, steps=150))
        process = until(stepping_trial)
        # A frozen container or job stops the trial's parent too, and leaves no process stopped.
        frozen = [process] if what == "trial" else [process.parent(), process]
        for one in frozen:
            one.suspend()
        time.sleep(1)
        for one in reversed(frozen):
            one.resume()
    outcome = running.result()
    assert outcome.place.stopped_seconds == pytest.approx(1, abs=0.4)
    assert disturbance([SEAT], [outcome.place.model_copy(update={"foreign_cores": 0})]).startswith(
        "its worker was stopped"
    )


def stepping_trial():
    """The delay model's process, half a second after MXNet's engine has started its threads."""
    for one in psutil.process_iter(["cmdline", "num_threads"]):
        if (
            "".join((one.info["cmdline"] or [])[1:2]).endswith(str(WORKER))
            and one.info["num_threads"] > 4
        ):
            time.sleep(0.5)
            return one
    return None


@pytest.mark.parametrize("trial", ["process"], indirect=True)
def test_a_trial_that_is_merely_slow_is_not_disturbed(trial):
    keys = {"model": "delay.py:net", "args": {"ms": 700}}
    assert trial.outcome(keys).place.stopped_seconds == 0


@pytest.mark.parametrize(
    ("keys", "changes"),
    [
        ({}, {"device": "gpu"}),
        ({}, {"purpose": "profile"}),
        ({"device_count": 2}, {}),
        ({"nodes": 2}, {}),
        ({"mode": "training", "kvstore": "dist_sync"}, {}),
        ({"data": "mnist"}, {}),
        ({"image": "vendor/mxnet"}, {}),
        ({"engine": "torch", "api": "compile"}, {}),
    ],
)
def test_what_no_benchmark_has_shown_to_be_the_same_starts_afresh(home, keys, changes):
    assert may_fork(order_for({"mode": "training"})[0])
    assert not may_fork(order_for(keys, **changes)[0])
