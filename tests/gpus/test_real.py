"""Every CUDA path, for a machine with an NVIDIA GPU: `pytest -m gpu`. It prints its figures."""

import pytest
from support.commands import orchestrate, submit

from orchestrator import load_job, load_report
from orchestrator.api.examples import shipped_jobs
from orchestrator.node.inventory import take_inventory
from orchestrator.planning.preflight import incompatibility

pytestmark = pytest.mark.gpu
H100_SXM = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def machine():
    node = take_inventory()
    if not node.gpus:
        pytest.skip("needs an NVIDIA GPU")
    return node


@pytest.fixture
def run(machine, home, monkeypatch, capsys):
    """Gives the results that were not skipped, of an entry or of a job's file."""
    monkeypatch.setenv("ORCHESTRATE_IMAGES", "orchestrate")

    def measure(job, *settings):
        if isinstance(job, str):
            job = f"defaults: {{device: gpu}}\nbenchmarks: [{{{job}}}]"
        options = [f"--set={one}" for one in ("measure.repeats=1", *settings)]
        done = submit(home, job, *options, out=f"run{len(list(home.glob('run*')))}", timeout=3600)
        with capsys.disabled():
            print(done.done.stdout)
        return [result for result in done.results if result["status"] != "skipped"]

    return measure


@pytest.fixture(params=["mxnet", "torch"])
def resnet(request, machine):
    if reason := incompatibility(request.param, machine, machine.gpus[0]):
        pytest.skip(reason)
    return f"engine: {request.param}, model: resnet18_v1"


def statuses(results):
    return {result["status"] for result in results}


def mean(result, metric):
    return result["metrics"][metric]["mean"]


def test_the_gpu_does_the_work_and_tells_its_power(run, resnet):
    for result in run(f"{resnet}, mode: [inference, training], batch_size: 64"):
        assert result["busy_share"] > 0.3
        assert result["telemetry"]["power_w"] > 10
        assert mean(result, "tflops") > 0.1


def test_each_precision_trains(run, resnet):
    results = run(f"{resnet}, mode: training, dtype: [tf32, float16, amp, amp_bfloat16]")
    assert len(results) >= 3
    assert statuses(results) == {"ok"}


def test_all_gpus_train_together(run, resnet):
    assert statuses(run(f"{resnet}, mode: training, device_count: all")) == {"ok"}


def test_running_out_of_memory_is_a_finding(run, resnet):
    fits, too_large = run(f"{resnet}, mode: training, batch_size: [8, 32768]")
    assert (fits["status"], too_large["status"]) == ("ok", "out_of_memory")
    assert too_large["largest_batch"] == 8


def test_a_graph_takes_the_host_out_of_decoding(run):
    keys = "model: decoder_1b, mode: decode, dtype: float16, batch_size: 1, engine: torch"
    eager, graph = run(f"{keys}, api: [eager, cuda_graph]")
    assert (eager["host_bound"], graph["host_bound"]) == (True, False)
    assert mean(graph, "throughput") > 1.2 * mean(eager, "throughput")


@pytest.mark.parametrize(
    "keys",
    [
        "model: bert_base, mode: training, api: cuda_graph, dtype: [amp, best], optimizer: [sgd, adam]",
        "model: 'hf:distilbert/distilgpt2', mode: decode, api: [eager, cuda_graph], dtype: float16",
        "model: decoder_500m, mode: [training, prefill, decode], dtype: [float16, float8], batch_size: 2",
        "model: decoder_125m, mode: training, dtype: [amp, best], batch_size: 2, device_count: all, "
        "parallel: [ddp, fsdp], activation_checkpointing: true, gradient_accumulation: 2",
        "model: resnet50, api: [compile, cuda_graph], profile: true, dtype: best",
    ],
)
def test_torch(run, keys):
    assert statuses(run(f"engine: torch, {keys}")) == {"ok"}


def test_a_search_stays_within_the_memory(run, machine):
    (result,) = run(
        "engine: torch, model: decoder_1b, mode: decode, dtype: float16, sequence_length: 8192, batch_size: auto"
    )
    assert result["case"]["batch_size"] > 8
    assert result["peak_memory_mib"] < machine.gpus[0].memory_mib


def test_vllm_batches_its_requests(run):
    results = run(
        "mode: serving, model: decoder_1b, dtype: [float16, float8], concurrency: [1, 32]"
    )
    assert statuses(results) == {"ok"}
    for result in results:
        alone, batched = (mean(level, "output_throughput") for level in result["levels"])
        assert batched > 4 * alone


def test_the_hardware_suite(run, machine):
    results = run(shipped_jobs()["hardware"])
    assert statuses(results) == {"ok"}
    for result in results if machine.gpus[0].name == H100_SXM else ():
        if result["case"]["dtype"] == "bfloat16":
            assert mean(result, "tflops") > 700
        if result["case"]["mode"] == "memory_bandwidth":
            assert mean(result, "bandwidth") > 2700


def test_a_quick_acceptance_finds_no_fault_and_covers_the_memory(machine, home, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_IMAGES", "orchestrate")
    expect = f"expect={{nodes: 1, gpus_per_node: {len(machine.gpus)}, level: quick}}"
    done = orchestrate(
        "submit", shipped_jobs()["acceptance"], "--set", expect, "--out", home / "run"
    )
    assert done.returncode in (0, 3), done.stdout
    tested = [one for one in load_report(home / "run").results if one.case.mode == "memory_test"]
    assert min(one.peak_memory_mib for one in tested) > 0.85 * machine.gpus[0].memory_mib


def test_the_procurement_suite(run, machine):
    results = run(shipped_jobs()["procurement"])
    assert statuses(results) == {"ok"}
    weighted = {
        entry.name
        for entry in load_job(shipped_jobs()["procurement"]).spec.benchmarks
        if entry.weight
    }
    assert weighted <= {name for result in results for name in result["entries"]}
    for result in results if machine.gpus[0].name == H100_SXM else ():
        assert result["busy_share"] > 0.9, result["entries"]
