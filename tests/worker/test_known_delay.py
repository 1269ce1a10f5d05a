"""A model that sleeps inside MXNet's asynchronous engine has a speed that is known."""

import shutil

import pytest
from support.workers import model

from orchestrator.node.runtime import WORKER

DELAY = {"model": model("delay.py:net"), "input": "8", "warmup": "auto", "steps": "auto"}


def is_true_speed(reply, ms):
    """Never faster than the sleep allows, and slower only by the engine's small overhead."""
    return ms <= 1000 * reply["timing"]["seconds"] / reply["timing"]["steps"] < 1.2 * ms


@pytest.mark.parametrize("mode", ["inference", "training"])
@pytest.mark.parametrize("slow", [0, 15])
def test_it_is_reported_at_its_true_speed(mxnet, mode, slow):
    reply = mxnet.trial(**DELAY, mode=mode, args={"ms": 40, "slow": slow})
    assert is_true_speed(reply, 40), reply


def test_without_the_final_wait_it_would_not_be(mxnet, tmp_path):
    timing = shutil.copytree(WORKER, tmp_path / "worker") / "timing.py"
    final_wait = "    workload.wait()\n    ended = clock()"
    assert final_wait in timing.read_text()
    timing.write_text(timing.read_text().replace(final_wait, "    ended = clock()"))
    request = DELAY | {"mode": "training", "args": {"ms": 40}, "warmup": 2, "steps": 10}
    timed = mxnet.trial(tmp_path / "worker", **request)["timing"]
    assert timed["seconds"] / timed["steps"] < 0.04
