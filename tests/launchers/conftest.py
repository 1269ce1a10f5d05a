import pytest
from support.site import site


@pytest.fixture(scope="module")
def _slurm(mxnet):
    with site("slurm") as made:
        yield made


@pytest.fixture
def slurm(_slurm):
    yield _slurm
    _slurm.run("scancel", "--user=root")


@pytest.fixture(scope="module")
def _hosts():
    with site("ssh") as made:
        yield made


@pytest.fixture
def hosts(_hosts):
    yield _hosts
    _hosts.kill_leftovers()
