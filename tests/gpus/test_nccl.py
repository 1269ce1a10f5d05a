"""NCCL's log, the site's settings for it, and the library that it needs."""

import subprocess
from contextlib import closing

import pytest
from support.docker import IMAGES, base
from support.needs import shared
from support.simulated import node, plan

from orchestrator.node import fabric
from orchestrator.node.containers import build, engine
from orchestrator.node.launch import Prepared, make_launch
from orchestrator.node.process_worker import ProcessWorker
from orchestrator.node.runtime import WORKER
from orchestrator.node.supervise import supervise
from orchestrator.records.hardware import Port
from orchestrator.records.trial import TrialRequest
from orchestrator.worker import nccl


@pytest.mark.parametrize(
    ("name", "transport"),
    [
        ("ib-gpudirect", "NET/IB/GDRDMA"),
        ("ib-through-host", "NET/IB"),
        ("old-shared-memory", "SHM"),
        ("plugin-efa", "NET/efa"),
        ("plugin-tcp", "NET/Socket"),
    ],
)
def test_the_transport_is_read(name, transport):
    assert nccl.transports(shared(f"cases/nccl-logs/{name}.txt").read_text()) == [transport]


ABORTS = """
import os, tempfile
def net():
    with open(os.path.join(tempfile.gettempdir(), "nccl-1.log"), "w") as log:
        log.write("a:1:1 [0] NCCL WARN %s\\n" + "a:1:1 [0] NCCL INFO more\\n" * 50)
    os.abort()
"""


@pytest.mark.parametrize(
    ("warning", "status", "fault"),
    [("Connection closed by remote peer b<1>", "lost", "peer"), ("Cuda failure", "failed", None)],
)
def test_an_abort_leaves_nccls_words_and_blames_no_rank_for_its_peer(
    mxnet, tmp_path, warning, status, fault
):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "aborts.py").write_text(ABORTS % warning)
    env = {"LD_LIBRARY_PATH": str(mxnet.folder / "native")}
    with closing(
        ProcessWorker([str(mxnet.folder / "bin" / "python"), str(WORKER)], env, tmp_path)
    ) as worker:
        request = f'{{"model": "{tmp_path}/code/aborts.py:net", "input": "8"}}'
        reply, log, _ = supervise(worker, request, 60, lambda: None)
    assert (reply.status, reply.fault) == (status, fault)
    assert f"NCCL WARN {warning}" in log


def test_the_sites_settings_reach_a_trial_and_the_jobs_prevail(tmp_path, monkeypatch):
    (tmp_path / "topology.xml").touch()
    lines = [
        "# ours",
        "NCCL_SOCKET_IFNAME=bond0",
        "NCCL_ALGO=Ring",
        f"NCCL_TOPO_FILE={tmp_path}/topology.xml",
    ]
    (tmp_path / "nccl.conf").write_text("\n".join(lines))
    monkeypatch.setattr(fabric, "NCCL_CONF", tmp_path / "nccl.conf")
    monkeypatch.setenv("NCCL_IB_HCA", "mlx5")
    machine = node(gpus=1)
    planned = plan("benchmarks: [{mode: gemm, env: {NCCL_ALGO: Tree}}]", machine)
    ((allocation,),), (case,) = planned.pools[planned.cases[0].id].targets(), planned.cases
    request = TrialRequest.model_construct(case=case.case, allocation=allocation, data_folder=None)
    launch = make_launch(
        request, machine, Prepared({}, {}, tmp_path), "/host", fabric.nccl_settings()
    )
    assert launch.env == {
        **{"NCCL_SOCKET_IFNAME": "bond0", "NCCL_ALGO": "Tree", "NCCL_IB_HCA": "mlx5"},
        "NCCL_TOPO_FILE": f"/host{tmp_path}/topology.xml",
    }
    assert tmp_path / "topology.xml" in launch.folders


def test_doctor_misses_libibverbs_only_on_infiniband(monkeypatch):
    def absent(name):
        raise OSError(name)

    monkeypatch.setattr(fabric.ctypes, "CDLL", absent)
    for layer, count in (("InfiniBand", 1), ("Ethernet", 0)):
        ports = [Port(name="mlx5_0", link_layer=layer, is_active=True, gbps=400)]
        checks = fabric.verbs_checks(node(gpus=1).model_copy(update={"ports": ports}))
        assert sum("libibverbs" in text for *_, text in checks) == count


@pytest.mark.large
def test_libibverbs_is_added_to_a_base_in_docker(monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_IMAGES", IMAGES["ORCHESTRATE_IMAGES"])
    with engine.connect() as client:
        image = build.with_rdma(client, client.inspect_image(base())["Id"], print)
    listed = "ldconfig -p; ls /etc/libibverbs.d"
    said = subprocess.check_output(
        ["docker", "run", "--rm", "--network=none", image, "sh", "-c", listed]
    )
    assert b"libibverbs.so.1" in said
    assert b"mlx5.driver" in said
