import functools
import hashlib
import http.server
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest
from support.commands import orchestrate
from support.processes import until
from support.workers import Interpreter

from orchestrator import OrchestrateError
from orchestrator.node import mnist
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.environments.integrity import damage
from orchestrator.node.installing import install

INSTALL = """
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import install
install(ENVIRONMENTS["mxnet-cpu"], lambda text: print(text, flush=True))
"""


def test_an_install_survives_a_kill_and_a_rival(mxnet, tmp_path):
    def start_install():
        env = os.environ | {"ORCHESTRATE_CACHE": str(tmp_path)}
        command = [sys.executable, "-c", INSTALL]
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    with start_install() as killed:
        until(lambda: list(tmp_path.glob("environments/*partial*/*/lib/*/site-packages/numpy")))
        killed.send_signal(signal.SIGKILL)
    assert not list(tmp_path.glob("environments/*/bin/python"))

    rivals = [start_install(), start_install()]
    said = "".join(rival.communicate()[0] for rival in rivals)
    assert [rival.returncode for rival in rivals] == [0, 0]
    assert said.count("Installing mxnet-cpu") == 1
    (python,) = tmp_path.glob("environments/*/bin/python")
    assert Interpreter(python.parents[1]).trial(model="pool_dense")["status"] == "ok"


def edit_in_place(path):
    """With its size and time as they were. It is unlinked first, to spare uv's cache."""
    before, content = path.stat(), path.read_bytes()
    path.unlink()
    path.write_bytes(content[:-2] + b"#\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_damaged_environment_is_named_by_doctor_and_installed_again(mxnet, tmp_path, monkeypatch):
    monkeypatch.setenv("ORCHESTRATE_CACHE", str(tmp_path))
    environment, said = ENVIRONMENTS["mxnet-cpu"], []
    folder = install(environment, print)
    (packages,) = folder.glob("lib/*/site-packages")
    for path, problem in [
        (packages / "sitecustomize.py", "sitecustomize.py has been added"),
        (folder / "native" / "libblas.so", "native/libblas.so has changed"),
        (packages / "timm-1.0.dist-info", "timm 1.0 has been added"),
    ]:
        path.touch()
        assert damage(environment, folder) == problem
        path.unlink()
    assert damage(environment, folder) is None
    (packages / "mxnet" / "io" / "io.py").rename(tmp_path / "io.py")
    assert damage(environment, folder) == "mxnet/io/io.py is missing"
    (tmp_path / "io.py").rename(packages / "mxnet" / "io" / "io.py")

    edit_in_place(packages / "mxnet" / "base.py")
    doctor = orchestrate("doctor")
    assert doctor.returncode == 1
    assert "mxnet-cpu is damaged: mxnet/base.py has changed" in doctor.stdout
    install(environment, said.append)
    assert said[0] == "mxnet-cpu is damaged: mxnet/base.py has changed."
    assert Interpreter(folder).trial(model="pool_dense")["status"] == "ok"
    assert damage(environment, folder) is None


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server, with small stand-ins for the four files."""
    served = tmp_path / "served"
    served.mkdir()
    for name in mnist.SHA256:
        (served / name).write_text(name)
        monkeypatch.setitem(mnist.SHA256, name, hashlib.sha256(name.encode()).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("ORCHESTRATE_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
        yield served
        server.shutdown()


def test_mnist_is_downloaded_once(mirror, tmp_path):
    said = []
    folders = {mnist.fetch_mnist(tmp_path / "cache", said.append) for _ in range(2)}
    assert said == ["Downloading MNIST (once)."]
    assert {path.name for path in folders.pop().iterdir()} == set(mnist.SHA256)


def test_a_damaged_copy_is_downloaded_again_from_a_mirror_with_a_password(
    mirror, tmp_path, monkeypatch
):
    url = os.environ["ORCHESTRATE_MNIST_URL"].replace("://", "://ann:hunter2@")
    monkeypatch.setenv("ORCHESTRATE_MNIST_URL", url)
    labels = mnist.fetch_mnist(tmp_path / "cache", print) / "t10k-labels-idx1-ubyte.gz"
    labels.write_text("damaged")
    mnist.fetch_mnist(tmp_path / "cache", print)
    assert labels.read_text() == labels.name


def test_a_download_with_a_wrong_checksum_is_not_kept(mirror, tmp_path):
    (mirror / "t10k-labels-idx1-ubyte.gz").write_text("something else")
    with pytest.raises(OrchestrateError, match="wrong checksum"):
        mnist.fetch_mnist(tmp_path / "cache", print)
    assert not list((tmp_path / "cache").rglob("*.gz"))


def test_with_no_network_it_says_how_to_point_at_a_folder(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as closed:
        monkeypatch.setenv("ORCHESTRATE_MNIST_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(OrchestrateError, match="--set data=FOLDER"):
        mnist.fetch_mnist(tmp_path, print)
