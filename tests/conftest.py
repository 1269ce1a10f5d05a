import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from support.commands import MODELS
from support.needs import has_torch, need
from support.processes import kill_leftovers
from support.workers import Interpreter

from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import install

# What the README's test command leaves out, besides the tests that run alone.
HEAVY_FIXTURES = {"torch", "fashion", "kubectl"}
SLOW_FILES = {
    "commands": "resume|lifetime|privacy|docs_commands|installed|shipped_jobs",
    "node": "cache|workers",
    "own_work": "command|requirements",
    "serving": "runs|figures",
    "worker": "models|styles|data|contract",
    "workloads": "new_workload",
}
SLOW = "|".join(rf"tests/{folder}/test_({names})\.py" for folder, names in SLOW_FILES.items())

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Under xdist, each process keeps to a core of its own, so that no trial disturbs another's."""
    # A shell starts a background job with SIGINT ignored, and the runs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # So with nohup's SIGHUP. A handler keeps these tests alive too, and is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    if worker := os.environ.get("PYTEST_XDIST_WORKER"):
        cpus = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cpus[int(worker.removeprefix("gw")) % len(cpus)]])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A container's own processes keep to no core, and tests count the engine's containers."""
    for item in items:
        if re.search("docker|container|three_nodes", item.nodeid):
            item.add_marker("alone")
        is_heavy = item.get_closest_marker("alone") or HEAVY_FIXTURES & set(item.fixturenames)
        if is_heavy or re.search(SLOW, item.nodeid):
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _own_locks(tmp_path_factory):
    """The tests neither wait for a real run nor hold one up."""
    os.environ["ORCHESTRATE_LOCKS"] = str(tmp_path_factory.mktemp("locks"))
    # Nor do they use or replace the user's images.
    os.environ["ORCHESTRATE_IMAGES"] = "orchestrate-unbuilt"


@pytest.fixture(autouse=True)
def _no_run_outlives_its_test():
    yield
    kill_leftovers()


@pytest.fixture(scope="session")
def mxnet():
    """The real pinned environment, installed as a first run would install it."""
    return Interpreter(install(ENVIRONMENTS["mxnet-cpu"], print))


@pytest.fixture(scope="session")
def torch():
    need(has_torch(), "the torch environment; set CI=1 to install it")
    return Interpreter(install(ENVIRONMENTS["torch"], print))


@pytest.fixture(scope="session")
def fashion():
    folder = Path("/usr/share/datasets/fashion-mnist")
    need(folder.is_dir(), "Debian's dataset-fashion-mnist package")
    return folder


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty working folder with the test models in it."""
    shutil.copytree(MODELS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path
