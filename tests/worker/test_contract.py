"""What every engine must do, through the real process runtime."""

import json
from contextlib import closing
from pathlib import Path

import pytest
from support.workers import model

from orchestrator.core.engines import ENGINES
from orchestrator.node.owner import Owner
from orchestrator.node.process import ProcessRuntime
from orchestrator.node.runtime import Launch
from orchestrator.node.supervise import supervise
from orchestrator.records.hardware import Allocation
from orchestrator.records.run import Software
from orchestrator.worker.failures import describe
from orchestrator.worker.request import Request

MODELS = {
    "mxnet": {
        "delay": model("delay.py:net"),
        "dense": model("small.py:dense"),
        "pool": "pool_dense",
        "crash": model("faulty.py:crashes"),
        "too big": model("faulty.py:asks_the_engine_for_too_much"),
    },
    "torch": {
        "delay": model("for_torch.py:net"),
        "dense": model("for_torch.py:dense"),
        "pool": model("for_torch.py:pool_dense"),
        "crash": model("for_torch.py:crashes"),
        "too big": model("for_torch.py:too_big"),
    },
}


@pytest.fixture(params=MODELS)
def trial(request):
    engine = request.param
    request.getfixturevalue(engine)
    name, owner = ENGINES[engine].builds["cpu"][0].name, Owner(Path("/tmp"))
    software = Software(hardware="a", name=name, is_image=False, runtime="process")
    runtime = ProcessRuntime(software, owner, print)

    def run(name, **keys):
        keys = {
            "engine": engine,
            "model": MODELS[engine][name],
            "input": "8",
            "steps": 4,
            "warmup": 1,
        } | keys
        launch = Launch(Allocation(node="a", gpus=(), cpus=(), threads=1), {}, [], 0, False)
        with closing(runtime.start(launch)) as worker:
            reply, log, _ = supervise(worker, json.dumps(keys), 120, lambda: None)
        print(log)
        return reply

    yield run
    owner.release()


@pytest.mark.parametrize("mode", ["inference", "training"])
def test_a_known_delay_is_reported_at_its_true_speed_after_slow_first_steps(trial, mode):
    reply = trial("delay", mode=mode, args={"ms": 40, "slow": 15}, warmup="auto", steps="auto")
    timing = reply.timing
    # Never faster than the sleep allows, and slower only by the engine's small overhead.
    assert 0.040 <= timing.seconds / timing.steps < 0.048


def test_two_devices_learn_real_data_and_end_with_equal_weights(trial, fashion):
    learning = {"mode": "training", "learning_rate": 0.1, "momentum": 0.9, "global_batch_size": 101}
    timing = trial(
        "pool",
        **learning,
        input="1x28x28",
        data=str(fashion),
        epochs=2,
        steps=100,
        device_count=2,
        data_workers=1,
    ).timing
    assert timing.weights_after[0] == timing.weights_after[1] != timing.weights_before
    assert (timing.steps, timing.work) == (2 * 100, 101)
    assert 0.65 < timing.epochs[1].validation_accuracy < 0.9
    assert timing.epochs[1].loss < timing.epochs[0].loss


def test_a_crash_fails_the_trial(trial):
    reply = trial("crash")
    assert reply.status == "failed"
    assert "crashed with signal 6" in reply.reason


def test_the_engines_own_out_of_memory_is_recognised(trial):
    assert trial("too big").status == "out_of_memory"


@pytest.mark.parametrize("text", ["the cache is out of memory", "CUDA out of memory"])
def test_a_models_own_error_fails_whatever_its_words(mxnet, text):
    reply = mxnet.trial(model=model("faulty.py:only_says_out_of_memory"), args={"text": text})
    assert reply["status"] == "failed"


@pytest.mark.parametrize(
    "text",
    [
        "cudaMalloc retry failed: out of memory",
        "Check failed: e == cudaSuccess: CUDA: out of memory",
        "CUDA error: out of memory",
        "ncclUnhandledCudaError: Cuda failure 2 'out of memory'",
        "Failed to find any forward convolution algorithm",
    ],
)
def test_the_words_that_engines_use_for_a_full_gpu_are_known(text):
    assert describe(RuntimeError(text), Request("training", "torch"))["status"] == "out_of_memory"
    assert describe(ValueError(text), Request("training", "torch"))["status"] == "failed"


def test_the_profile_pairs_forward_with_backward_and_explains_a_missing_one(trial):
    profile = trial("pool", mode="training", input="1x28x28", purpose="profile").profile
    (pool,) = (one for one in profile.operators if "pool" in one.name.lower())
    assert (pool.calls, pool.needs_no_gradient) == (4, True)
    paired = {one.backward_of: one.calls for one in profile.operators}
    assert paired.get("FullyConnected", paired.get("aten::linear")) == 4
    assert json.loads(profile.trace)["traceEvents"]


def test_a_retest_is_timed_as_any_trial_is(trial):
    assert trial("dense", purpose="retest").timing.steps == 4
