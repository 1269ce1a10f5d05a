"""The hardware workloads, run for real on the CPU and over Gloo."""

import re

import pytest
from support.commands import submit
from support.workers import spoiled

from orchestrator.api.examples import shipped_jobs

COLLECTIVES = ["all_reduce", "all_gather", "reduce_scatter", "all_to_all"]
FLIP = "        product.view(torch.int16)[5, 6] ^= self._turns == %d\n        if first:"


@pytest.mark.alone
def test_the_shipped_job(torch, home):
    settings = ["device=cpu", "size=256", "message_size=1MiB", "device_count=2"]
    settings += ["measure.repeats=1", "measure.warmup=1", "measure.steps=3"]
    options = [word for setting in settings for word in ("--set", setting)]
    run = submit(home, shipped_jobs()["hardware"], *options, "--verbose", standing=True)
    assert run.done.returncode == 0, run.done.stderr
    measured = [one for one in run.results if one["status"] == "ok"]
    modes = ["gemm", "gemm", "memory_bandwidth", *COLLECTIVES]
    assert [one["case"]["mode"] for one in measured] == modes
    # Over both contexts. A collective of two ranks sends half of the message, or that twice.
    work = [4 * 256**3 / 1e12] * 2 + [share * 2**20 / 1e9 for share in (4, 1, 0.5, 0.5, 0.5)]
    for result, in_a_step in zip(measured, work, strict=True):
        first = next(iter(result["metrics"].values()))
        assert first["mean"] == pytest.approx(in_a_step / result["seconds_per_step"])
    assert "a host_transfer needs a GPU" in run.done.stdout

    log = (run.folder / "logs" / "run.log").read_text()
    assert all(line in run.done.stderr for line in log.splitlines())
    for trial in run.trials:
        assert f"Starting {trial['id']}" in log
    assert "Waiting for" in log


@pytest.mark.parametrize(
    ("request_", "file", "right", "wrong"),
    [
        ({"mode": "gemm"}, "workloads/gemm.py", "torch.mm(left, right,", "torch.mm(right, left,"),
        (
            {"mode": "gemm", "size": 2048},
            "workloads/gemm.py",
            "torch.mm(left, right, out=product)",
            "torch.mm(left, right, out=product)[5, 7] += 10",
        ),
        # The last bit of one element, which no tolerance sees: in the timed product of a short
        # trial, and in one product in the middle of a long load.
        ({"mode": "gemm", "dtype": "float32"}, "workloads/gemm.py", "        if first:", FLIP % 3),
        ({"mode": "gemm", "duration": 0.5}, "workloads/gemm.py", "        if first:", FLIP % 20),
        (
            {"mode": "memory_test"},
            "workloads/memory_test.py",
            "        self.write(starts)\n",
            "        self.write(starts)\n        self.blocks[-1][-1, -1] |= 1 << 40\n",
        ),
        (
            {"mode": "memory_bandwidth"},
            "torch_engine/microbenchmark.py",
            "operands[index + 1].copy_(operands[index],",
            "operands[index + 1][1:].copy_(operands[index][1:],",
        ),
        (
            {"mode": "all_to_all", "device_count": 2},
            "workloads/collectives.py",
            "dist.all_to_all_single(received, given)",
            "received.copy_(given)",
        ),
    ],
)
def test_a_wrong_result_fails_the_trial(torch, tmp_path, request_, file, right, wrong):
    keys = {"size": 256, "dtype": "bfloat16", "message_size": 2**20} | request_
    reply = torch.trial(spoiled(tmp_path, file, right, wrong), **keys)
    assert reply["status"] == "failed"
    assert re.search("wrong|differ|other bits", reply["reason"])


@pytest.mark.parametrize(
    "keys", [{"mode": "memory_test"}, {"mode": "gemm", "size": 255, "duration": 0.5}]
)
def test_a_healthy_cpu_passes_the_bit_for_bit_checks(torch, keys):
    reply = torch.trial(**{"dtype": "bfloat16", "device_count": 2} | keys)
    assert reply["status"] == "ok", reply
    assert len(reply["timing"]["rank_seconds"]) == 2 * ("duration" in keys)


@pytest.mark.parametrize("mode", ["host_transfer", "peer_transfer"])
def test_the_transfers_copy_and_verify_between_buffers_of_the_cpu(torch, mode):
    """No plan asks for this. It runs all of their code that needs no GPU."""
    keys = {"message_size": 2**20, "direction": "to_host", "host_memory": "pageable"}
    reply = torch.trial(mode=mode, **keys)
    assert reply["timing"]["work"] == (2**21 if mode == "peer_transfer" else 2**20)
