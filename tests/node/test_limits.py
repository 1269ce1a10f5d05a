"""A node keeps to what Slurm or its cgroup gives it."""

import json
import os
import subprocess
import sys

import pytest
from support.fake_gpus import gpu, nvml

from orchestrator.node import system
from orchestrator.node.inventory import within_quota
from orchestrator.node.process_worker import ProcessWorker
from orchestrator.node.supervise import supervise
from orchestrator.records.hardware import Gpu


@pytest.mark.parametrize(
    ("others", "variables", "wanted"),
    [
        ((), {"CUDA_VISIBLE_DEVICES": "2,3"}, [2, 3]),
        ((0, 1), {"CUDA_VISIBLE_DEVICES": "0,1"}, [2, 3]),
        ((), {}, []),
        ((), {"CUDA_VISIBLE_DEVICES": "NoDevFiles"}, []),
        ((), {"CUDA_VISIBLE_DEVICES": "NoDevFiles", "SLURM_GPUS_ON_NODE": "4"}, [0, 1, 2, 3]),
        ((), {"CUDA_VISIBLE_DEVICES": "NoDevFiles", "SLURM_GPUS_ON_NODE": "2"}, None),
    ],
)
def test_a_slurm_job_gets_only_its_own_gpus(others, variables, wanted):
    program = (
        "from orchestrator.node import inventory, slurm_share; slurm_share.keep_to_share([0], 1, True);"
        "node = inventory.take_inventory(); assert not node.gpu_problem; print([g.index for g in node.gpus])"
    )
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env |= nvml(*(gpu(i, IsAnotherJobs=i in others) for i in range(4))) | variables
    done = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == wanted, done.stderr
    assert ("does not say which" in done.stderr) == (wanted is None)


def test_under_a_cpu_limit_each_socket_gives_cores_for_its_gpus():
    sockets = [list(range(8)), list(range(8, 16))]
    gpus = [Gpu(index=i, uuid=str(i), name="", near_cpus=sockets[i // 2]) for i in range(4)]
    cores = within_quota([[cpu] for cpu in range(16)], gpus, 8)
    assert [cpu for (cpu,) in cores] == [0, 1, 2, 3, 8, 9, 10, 11]


@pytest.mark.parametrize(("cached", "status"), [(0, "out_of_memory"), (500, "timeout")])
def test_a_trial_is_killed_before_its_pod_would_be(tmp_path, monkeypatch, cached, status):
    files = {"memory.max": 1000, "memory.current": 960, "memory.oom.group": 1, "own": "0::/"}
    for name, text in (files | {"memory.stat": f"anon 400\ninactive_file {cached}"}).items():
        (tmp_path / name).write_text(str(text))
    monkeypatch.setattr(system, "CGROUPS", tmp_path)
    monkeypatch.setattr(system, "OWN_CGROUP", tmp_path / "own")
    worker = ProcessWorker(["sleep", "60"], {"PATH": os.defpath}, tmp_path)
    assert supervise(worker, "{}", 1, lambda: None).reply.status == status
    worker.close()


def test_the_least_cpu_quota_of_any_group_around_it_counts(tmp_path, monkeypatch):
    (tmp_path / "a" / "b").mkdir(parents=True)
    files = {"a/cpu.max": "350000 100000", "a/b/cpu.max": "max 100000", "own": "0::/a/b"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system, "CGROUPS", tmp_path)
    monkeypatch.setattr(system, "OWN_CGROUP", tmp_path / "own")
    assert system.cpu_quota() == 3
