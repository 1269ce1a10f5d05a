"""The three-node cluster of docker/compose.yaml, on its internal network."""

import json
import os
import secrets
import shutil
import subprocess

import pytest
from support.commands import MODELS, ROOT
from support.docker import built, docker
from support.needs import has_torch, need
from support.processes import until

from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import install

PROJECT = "orchestratetest"


class Cluster:
    def __init__(self, image, extra):
        self._extra = ["--file", extra] if extra else []
        self.has_torch = bool(extra)
        self._env = os.environ | {
            "ORCHESTRATE_NODE_IMAGE": image,
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        plugin = docker("compose", "version", "--short", check=False)
        need(plugin or shutil.which("docker-compose"), "Docker Compose")
        self._compose = ["docker", "compose"] if plugin else ["docker-compose"]
        self.network = f"{PROJECT}_default"

    def compose(self, *arguments):
        file = ROOT / "docker" / "compose.yaml"
        files = ["--file", file, *self._extra]
        command = [*self._compose, "--project-name", PROJECT, *files, *arguments]
        return subprocess.run(
            command, env=self._env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def container(self, node):
        labels = (f"project={PROJECT}", f"service={node}")
        return docker(
            "ps",
            "--all",
            "--quiet",
            *(f"--filter=label=com.docker.compose.{one}" for one in labels),
        )

    def on(self, node, *command, check=True):
        return docker("exec", self.container(node), *command, check=check)

    def wait_for_workers(self):
        def both():
            said = self.on("head", "orchestrate", "doctor", "--address=head", check=False)
            return {"worker-1", "worker-2"} <= set(said.splitlines())

        until(both, seconds=180)

    def start(self, *command, job=None):
        if job:
            docker("exec", "-i", self.container("head"), "sh", "-c", "cat > job.yaml", input=job)
        return subprocess.Popen(
            ["docker", "exec", self.container("head"), *command],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def submit(self, name, job):
        return self.start(
            "orchestrate", "submit", "job.yaml", "--address=auto", f"--out={name}", job=job
        )

    def finish(self, run, name, code=0):
        said = run.communicate(timeout=400)[0]
        assert run.returncode == code, said
        return json.loads(self.on("head", "cat", f"{name}/report.json"))

    def trials(self, name):
        lines = self.on("head", "cat", f"{name}/trials.jsonl", check=False).splitlines()
        return [json.loads(line) for line in lines if line.endswith("}")]

    def workers(self, node):
        """The ids, on this host, of the node's workers and their helpers."""
        lines = docker("top", self.container(node), "-eo", "pid,args").splitlines()
        return [int(line.split()[0]) for line in lines if "/opt/environments/" in line]


def with_torch(folder):
    """A Compose file that lends the workers this machine's PyTorch, which is slow to bake in."""
    torch = install(ENVIRONMENTS["torch"], print) if has_torch() else folder
    packages = torch / "lib" / "python3.11"
    if not packages.is_dir():  # the node image has that Python
        return None
    venv = folder / "venv"
    for part in ("bin", "lib/python3.11"):
        (venv / part).mkdir(parents=True)
    (venv / "bin" / "python").symlink_to("/usr/bin/python3")
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\n")
    place = f"/opt/environments/{torch.name}"
    lent = {"volumes": [f"{venv}:{place}:ro", f"{packages}:{place}/lib/python3.11:ro"]}
    (folder / "torch.json").write_text(
        json.dumps({"services": {"worker-1": lent, "worker-2": lent}})
    )
    return folder / "torch.json"


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    cluster = Cluster(built("node"), with_torch(folder))
    cluster.compose("down", "--volumes", "--timeout", "0")
    try:
        cluster.compose("up", "--detach")
        assert docker("network", "inspect", "-f", "{{.Internal}}", cluster.network) == "true"
        cluster.wait_for_workers()
        # Only the head has them: nodes share no disk with the driver.
        docker("cp", f"{MODELS}/.", f"{cluster.container('head')}:/home/ray")
        yield cluster
    finally:
        cluster.compose("down", "--volumes", "--timeout", "0")


@pytest.fixture
def torch_cluster(cluster):
    need(cluster.has_torch, "the torch environment on Python 3.11; set CI=1 to install it")
    return cluster
