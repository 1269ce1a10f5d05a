"""What is decided before anything is started, and bad input."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.commands import orchestrate
from support.fake_gpus import gpu, nvml
from support.simulated import job, node

from orchestrator import InputError, load_job
from orchestrator.api.bundled_job import job_files
from orchestrator.core.engines import X86
from orchestrator.node import supplies, system
from orchestrator.node.inbox import Inbox, parcels
from orchestrator.node.inventory import within_quota
from orchestrator.node.process_worker import ProcessWorker
from orchestrator.node.supervise import supervise
from orchestrator.planning.anywhere import possible_cases
from orchestrator.planning.plan import make_plan
from orchestrator.planning.runtimes import choose_runtimes
from orchestrator.records.hardware import Gpu
from orchestrator.records.health import Health, Problem, RuntimeHealth
from orchestrator.spec.hostfile import read_hosts


@pytest.mark.parametrize(
    "content",
    [
        b"a slots=8\nb slots=8 max_slots=8  # spare\n",
        b"a:4\nb:4\n",
        b"a\na\n\nb\nb",
        "# rack 1\r\n  a\r\nb\r\n".encode("utf-16"),
    ],
)
def test_hostfiles_as_mpi_and_deepspeed_write_them(tmp_path, content):
    (tmp_path / "hosts").write_bytes(content)
    assert read_hosts(tmp_path / "hosts") == read_hosts("a, b") == ["a", "b"]


@pytest.mark.parametrize("hosts", ["", "-oProxyCommand=x", "a;b", "a:2222", "./absent"])
def test_what_is_no_host_is_refused(hosts):
    with pytest.raises(InputError):
        read_hosts(hosts)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("doctor --slurm", "inside sbatch or salloc"),
        ("doctor --slurm --hosts a", "--slurm and --hosts each say where to run"),
        ("submit job.yaml --interface ib0", "--interface is for --slurm and --hosts"),
        ("bundle job.yaml --output job.yaml", "is not a bundle"),
        ("bundle job.yaml --output a.run --with torch", "Use one of: mxnet-cpu, mxnet-cuda"),
        ("bundle two.yaml --output a.run --with mxnet-cpu", "entry gemm could not run"),
        ("bundle job.yaml --output a.run --set data=absent", "is missing or empty"),
    ],
)
def test_bad_input_is_named(home, words, said):
    (home / "job.yaml").write_text("benchmarks: [{model: pool_dense}]")
    (home / "two.yaml").write_text("benchmarks: [{model: pool_dense}, {mode: gemm}]")
    done = orchestrate(*words.split(), env={"SLURM_JOB_ID": ""})
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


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


def test_a_supply_arrives_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("orchestrator.node.inbox.PARCEL_BYTES", 4)
    files = {"a": b"1234", "b/c": b"", "b/d": b"123456789"}
    for name, content in files.items():
        (tmp_path / "sent" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "sent" / name).write_bytes(content)
    inbox = Inbox("owner")
    for parcel in parcels(tmp_path / "sent"):
        inbox.add("got", parcel)
    inbox.finish("got")
    assert {name: (tmp_path / "cache" / "got" / name).read_bytes() for name in files} == files


def test_a_supply_from_another_run_is_used_only_if_the_driver_has_the_same(tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_CACHE", str(tmp_path))
    monkeypatch.setenv(supplies.OFFLINE, "1")
    supply = SimpleNamespace(title="a model", place="model", is_pinned=False)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "commit").write_text("old")
    supplies.begin_run("first")
    assert supplies.keep_if_current("model", supplies.stamp_of(tmp_path / "model"))
    assert supplies.online_or_supplied(supply, str, str) == str(tmp_path / "model")

    supplies.begin_run("second")
    with pytest.raises(supplies.NotFetchedError):
        supplies.online_or_supplied(supply, str, str)
    assert not supplies.keep_if_current("model", "another stamp")
    assert not (tmp_path / "model").exists()


def test_a_bundle_takes_a_servers_model_and_not_its_key(home):
    for name in ("tls.key", ".env", "model.gguf"):
        (home / name).write_text("x")
    (home / "job.yaml").write_text(
        "benchmarks: [{mode: serving, server: 'serve -m model.gguf -k tls.key -e .env --port {port}'}]"
    )
    loaded, said = load_job("job.yaml"), []
    files = job_files(loaded, [loaded.cases[0].case], [], said.append)
    assert [name.rpartition("/")[2] for name in files if "/data/" in name] == ["model.gguf"]
    assert sorted(line.split()[0] for line in said) == [".env", "tls.key"]


def test_a_bundle_has_each_build_that_a_case_may_need_and_the_plan_keeps_to_them():
    loaded = job("benchmarks: [{mode: gemm, device: gpu}]")
    assert {build for _, build in possible_cases(loaded.cases[0].case, X86)} == {
        "torch",
        "torch-cu12",
    }
    loaded.builds = ["torch-cu12"]
    assert [case.build for case in make_plan(loaded, [node("a", 1)]).cases] == ["torch-cu12"]
    loaded.builds = ["mxnet-cpu"]
    assert make_plan(loaded, [node("a", 1)]).cases[0].reason == "the bundle has no torch for it"


@pytest.mark.parametrize(("nodes", "runtime"), [("1", "docker"), ("[2, 1]", "process")])
def test_rootless_docker_is_not_used_across_nodes(nodes, runtime):
    problem = Problem(cause="rootless", remedy="")
    docker = RuntimeHealth(runs_images=True, builds_unasked=True, network_problem=problem)
    health = Health(runtimes={"docker": docker, "process": RuntimeHealth()})
    loaded = job(f"benchmarks: [{{model: vgg11, mode: training, nodes: {nodes}}}]")
    plan = make_plan(loaded, [node("a", 1), node("b", 1)])
    ((software, _),) = choose_runtimes(plan, {"a": health, "b": health}, "auto")
    assert software.runtime == runtime


def test_a_node_is_sent_only_the_weights_of_its_own_cases(home):
    from orchestrator.cluster.provision import sources_by_node

    for name in ("cpu.params", "gpu.params"):
        (home / name).write_text(name)
    (home / "job.yaml").write_text(
        "benchmarks: [{model: vgg11, device: gpu, weights: gpu.params}, {model: vgg11, device: cpu, weights: cpu.params}]"
    )
    loaded = load_job("job.yaml")
    sent = sources_by_node(loaded, make_plan(loaded, [node("a", 1), node("b", 0)]))
    assert [source.main for source in sent["b"]] == ["cpu.params"]
