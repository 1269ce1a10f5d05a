"""A short acceptance set for a machine with an NVIDIA GPU: `pytest -m gpu`."""

import pytest
from support.commands import submit

from orchestrator.core.engines import ENGINES
from orchestrator.node.inventory import take_inventory
from orchestrator.planning.preflight import incompatibility

pytestmark = pytest.mark.gpu


@pytest.fixture(params=ENGINES)
def run(request, home, monkeypatch):
    node = take_inventory()
    if not node.gpus:
        pytest.skip("needs an NVIDIA GPU")
    if reason := incompatibility(request.param, node, node.gpus[0]):
        pytest.skip(reason)
    monkeypatch.setenv("ORCHESTRATE_IMAGES", "orchestrate")

    def measure(entry):
        head = f"defaults: {{engine: {request.param}, model: resnet18_v1, device: gpu}}"
        return submit(home, f"{head}\nbenchmarks: [{{{entry}}}]\nmeasure: {{repeats: 1}}").results

    return measure


def test_the_gpu_does_the_work_and_tells_its_power(run):
    for result in run("mode: [inference, training], batch_size: 64"):
        assert result["status"] == "ok"
        assert result["telemetry"]["utilisation"] > 0.3
        assert result["telemetry"]["power_w"] > 10


def test_each_precision_trains(run):
    results = run("mode: training, dtype: [tf32, float16, amp]")
    assert [result["status"] for result in results] == ["ok"] * 3


def test_all_gpus_train_together(run):
    assert run("mode: training, device_count: all")[0]["status"] == "ok"


def test_running_out_of_memory_is_a_finding(run):
    fits, too_large = run("mode: training, batch_size: [8, 8192]")
    assert (fits["status"], too_large["status"]) == ("ok", "out_of_memory")
    assert too_large["largest_batch"] == 8
