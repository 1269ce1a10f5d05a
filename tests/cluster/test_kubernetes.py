"""The manifests, against a real API server with KubeRay's definitions."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
import yaml
from support.commands import ROOT
from support.manual import commands
from support.needs import need
from support.processes import until

from orchestrator.node.environments import DRIVER
from orchestrator.worker.serving.server import free_port


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    programs = ("etcd", "kube-apiserver", "kubectl", "openssl")
    definitions = os.environ.get("KUBERAY_CRDS")
    need(
        all(map(shutil.which, programs)) and definitions, f"{', '.join(programs)} and KUBERAY_CRDS"
    )
    folder = tmp_path_factory.mktemp("kubernetes")
    store, peers, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    subprocess.run(["openssl", "genrsa", "-out", folder / "key", "2048"], check=True)
    (folder / "tokens").write_text("test,test,1,system:masters\n")
    etcd = f"etcd --listen-client-urls {store} --advertise-client-urls {store} --listen-peer-urls {peers}"
    api = (
        f"kube-apiserver --etcd-servers {store} --cert-dir . --bind-address 127.0.0.1 --secure-port {port} "
        "--advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens "
        "--service-account-key-file key --service-account-signing-key-file key --service-account-issuer test"
    )
    servers = [
        subprocess.Popen(one.split(), cwd=folder, stderr=subprocess.DEVNULL) for one in (etcd, api)
    ]

    def call(*arguments, text=None):
        login = [f"--server=https://127.0.0.1:{port}", "--token=test", "--insecure-skip-tls-verify"]
        return subprocess.run(
            ["kubectl", *login, *arguments],
            input=text,
            capture_output=True,
            text=True,
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "HOME": str(folder)},
        )

    try:
        until(lambda: call("get", "--raw", "/readyz").stdout == "ok")
        assert call("create", "-f", definitions).returncode == 0
        # It fails, rather than waits, while a definition has no status yet.
        until(lambda: not call("wait", "--for=condition=established", "crd", "--all").returncode)
        yield call
    finally:
        for server in servers:
            server.kill()
            server.wait()


@pytest.fixture(scope="module")
def manifests(kubectl):
    done = kubectl("kustomize", ROOT / "k8s")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_strict_validation_accepts_them_and_would_reject_a_typo(kubectl, manifests):
    apply = ("apply", "--dry-run=server", "--validate=strict", "-f", "-")
    done = kubectl(*apply, text=manifests)
    assert (done.returncode, done.stdout.count("created")) == (0, 5), done.stderr
    assert (
        "unknown field"
        in kubectl(*apply, text=manifests.replace("authOptions", "authOption")).stderr
    )


def test_every_pod_meets_the_restricted_security_standard(kubectl, manifests):
    job = next(one for one in yaml.safe_load_all(manifests) if one["kind"] == "RayJob")["spec"]
    cluster = job["rayClusterSpec"]
    assert cluster["authOptions"] == {"mode": "token"}
    assert cluster["rayVersion"] == re.search(r"^ray==(\S+)", DRIVER.lock.read_text(), re.M)[1]
    groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    kubectl("create", "serviceaccount", "default")
    for template in (job["submitterPodTemplate"], *(group["template"] for group in groups)):
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": "a"},
            "spec": template["spec"],
        }
        done = kubectl("create", "--dry-run=server", "-f", "-", text=yaml.safe_dump(pod))
        assert done.returncode == 0, done.stderr


def test_the_docs_apply_them_and_wake_and_suspend_the_cluster(kubectl):
    suspended = []
    for command in commands("kubernetes"):
        if command.startswith(("kubectl apply", "kubectl patch")):
            done = kubectl(*shlex.split(command)[1:])
            assert done.returncode == 0, done.stderr
            suspended.append(
                kubectl("get", "raycluster/orchestrate", "-o=jsonpath={.spec.suspend}").stdout
            )
    assert suspended == ["true", "false", "true"]


def test_a_job_admits_any_operator_gives_up_waiting_and_names_machines(manifests):
    by_kind = {one["kind"]: one["spec"] for one in yaml.safe_load_all(manifests) if "spec" in one}
    (operator,) = by_kind["NetworkPolicy"]["ingress"][1]["from"]
    assert list(operator["podSelector"]["matchLabels"]) == ["app.kubernetes.io/component"]
    assert by_kind["RayJob"]["preRunningDeadlineSeconds"] <= 3600
    for group in by_kind["RayJob"]["rayClusterSpec"]["workerGroupSpecs"]:
        (variable,) = group["template"]["spec"]["containers"][0]["env"]
        assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "spec.nodeName"


def test_the_rdma_patch_reaches_the_jobs_workers(kubectl, tmp_path):
    file = shutil.copytree(ROOT / "k8s", tmp_path / "k8s") / "kustomization.yaml"
    file.write_text(file.read_text().replace("# patches:", "patches:"))
    text = kubectl("kustomize", file.parent).stdout
    assert text.count("rdma/rdma_shared_device_a") == 2
    done = kubectl("apply", "--dry-run=server", "--validate=strict", "-f", "-", text=text)
    assert done.returncode == 0, done.stderr
