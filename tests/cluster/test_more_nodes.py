"""With a third worker, and through the Jobs API as KubeRay would."""

import secrets

import pytest
import yaml
from support.commands import ROOT
from support.docker import built, docker
from support.processes import until

pytestmark = pytest.mark.large


@pytest.mark.usefixtures("torch_cluster")
def test_all_reduce_runs_over_every_pair_of_three_workers(cluster):
    third = cluster.compose("run", "--detach", "--no-deps", "worker-1").strip()
    try:
        doctor = ("orchestrate", "doctor", "--address=head")
        until(lambda: cluster.on("head", *doctor, check=False).count("worker-") == 3)
        job = """
        placement: each_node
        benchmarks: [{model: all_reduce, engine: torch, nodes: 2, message_size: 1 MiB}]
        measure: {repeats: 1, warmup: 2, steps: 5}
        """
        results = cluster.finish(cluster.submit("pairs", job), "pairs")["results"]
    finally:
        docker("rm", "--force", third)
    assert len({frozenset(one["node"].split("+")) for one in results if one["bandwidth"]}) == 3


def test_the_rayjobs_entry_command_runs_through_the_jobs_api():
    entry = yaml.safe_load((ROOT / "k8s" / "rayjob.yaml").read_text())["spec"]["entrypoint"]
    small = "device=cpu batch_size=2 input=3x32x32 mode=inference measure.repeats=1 measure.steps=2"
    script = (
        "ray start --head --object-store-memory 200000000 && "
        f"ray job submit --address http://127.0.0.1:8265 -- {entry} --set {small.replace(' ', ' --set ')}"
        " && ls /home/ray/runs/*"
    )
    options = ["--rm", "--network=none", "--shm-size=1g", f"--volume={ROOT / 'k8s'}:/job:ro"]
    options += [
        f"--env=RAY_AUTH_TOKEN={secrets.token_hex(32)}",
        "--env=RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
    ]
    assert (
        "report.html" in docker("run", *options, built("node"), "bash", "-lc", script).splitlines()
    )
