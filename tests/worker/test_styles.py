import pytest
from support.workers import model

STYLES = ["hybrid", "imperative", "block", "symbol_block", "module", "executor"]
DENSE = {"model": model("small.py:dense"), "input": "8"}


def test_two_devices_end_with_equal_weights_that_have_changed(mxnet):
    requests = [DENSE | {"api": api, "kvstore": kv} for api in STYLES for kv in ("local", "device")]
    for request, found in zip(
        requests, mxnet.probe("engine:two_devices", requests=requests), strict=True
    ):
        assert (found["copies"], found["apart"]) == (2, 0), request
        assert found["moved"] > 0, request


def test_every_style_gives_equal_outputs_and_gradients(mxnet):
    alexnet = {"model": "alexnet_small", "input": "3x96x96", "batch_size": 2}
    found = mxnet.probe("engine:one_step", requests=[alexnet | {"api": api} for api in STYLES])
    assert found == [pytest.approx([0, 0], abs=1e-4)] * len(STYLES)


def test_two_devices_learn_what_one_learns_from_the_whole_batch(mxnet):
    """So the kvstore sums both devices' gradients, even where the batch splits unevenly."""
    requests = [DENSE | {"global_batch_size": 5}]
    requests += [requests[0] | {"api": api, "device_count": 2} for api in STYLES]
    found = mxnet.probe("engine:one_step", requests=requests)
    assert found == [pytest.approx([0, 0], abs=1e-4)] * len(requests)
