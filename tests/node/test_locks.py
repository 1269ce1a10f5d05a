"""Which actors may share a machine's devices."""

import pytest

from orchestrator.node import locks
from orchestrator.node.locks import MachineLocks
from orchestrator.records.hardware import Allocation

CARD = [Allocation(node="a", gpus=("GPU-1",), cpus=(), threads=1)]


@pytest.fixture
def first(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "lock_folder", lambda: tmp_path)
    held = MachineLocks("the run", "node a")
    assert held.try_take(CARD) is None
    yield held
    held.release()


def test_a_run_shares_a_machine_with_itself_and_with_no_other(first):
    assert first.try_take(CARD) is None
    assert MachineLocks("the run", "node b").try_take(CARD) is None
    assert MachineLocks("another", "node b").try_take(CARD) == "GPU-1 is in use by the run"


def test_a_new_actor_waits_for_the_locks_of_the_one_that_it_replaces(first):
    heir = MachineLocks("the run", "node a")
    assert heir.try_take(CARD) == "GPU-1 is in use by the run"
    first.release()
    assert heir.try_take(CARD) is None
    assert MachineLocks("another").try_take(CARD) == "GPU-1 is in use by the run"
    heir.release()
