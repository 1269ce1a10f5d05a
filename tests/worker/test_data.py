import gzip
import json
import struct

import pytest
from support.workers import model

from orchestrator.worker.datasets import find_images
from orchestrator.worker.failures import CaseError

LEARNING = {"mode": "training", "input": "1x28x28", "batch_size": 100, "learning_rate": 0.1}


@pytest.mark.parametrize(("api", "devices"), [("hybrid", 1), ("module", 2)])
def test_pool_dense_learns_far_beyond_chance(mxnet, fashion, api, devices):
    reply = mxnet.trial(
        **LEARNING, model="pool_dense", data=str(fashion), epochs=2, steps=100, momentum=0.9,
        api=api, device_count=devices, warmup=30,
    )  # fmt: skip
    first, second = reply["timing"]["epochs"]
    assert first["samples"] == 10_000 * devices
    assert second["loss"] < first["loss"] - 0.15, "warm-up must not have learnt already"
    assert second["accuracy"] > 0.7
    assert second["validation_accuracy"] > 0.7


def operators(mxnet, name, **request):
    reply = mxnet.trial(**LEARNING, model=name, purpose="profile", steps=4, **request)
    assert json.loads(reply["profile"]["trace"])["traceEvents"]
    return {operator["name"]: operator for operator in reply["profile"]["operators"]}


@pytest.mark.parametrize("api", ["hybrid", "imperative", "module"])
def test_a_pool_with_nothing_to_learn_before_it_has_no_backward_pass(mxnet, api):
    found = operators(mxnet, "pool_dense", api=api)
    assert "_backward_Pooling" not in found
    assert found["Pooling"]["needs_no_gradient"]
    assert found["Pooling"]["calls"] == 4, "warm-up is not in the profile"
    assert found["_backward_FullyConnected"]["backward_of"] == "FullyConnected"
    assert "DeleteVariable" not in found


def test_with_a_convolution_in_front_the_pool_has_one(mxnet):
    found = operators(mxnet, model("small.py:convolution"))
    assert found["_backward_Pooling"]["calls"] == 4
    assert not found["Pooling"]["needs_no_gradient"]


def test_time_spent_waiting_for_data_is_told_from_time_spent_computing(mxnet, fashion):
    def share(**request):
        timing = mxnet.trial(data=str(fashion), warmup=3, steps=15, **request)["timing"]
        return timing["data_wait_seconds"] / timing["seconds"]

    slow_model = {"model": model("delay.py:net"), "args": {"ms": 50}, "input": "784"}
    assert share(**slow_model, mode="training") < 0.1
    assert share(model=model("small.py:dense"), input="1x20x20", batch_size=256) > 0.5


def test_a_folder_of_images_is_learnt_and_a_damaged_one_is_named(mxnet, tmp_path):
    mxnet.probe("engine:write_images", folder=str(tmp_path), count=9)
    (tmp_path / "train" / "dark" / "._0.PNG").write_bytes(b"left by macOS")
    request = {"model": model("small.py:dense"), "input": "3x8x8", "data": str(tmp_path)}
    request |= {"mode": "training", "epochs": 20, "steps": "auto", "batch_size": 4}
    last = mxnet.trial(**request, optimizer="adam", learning_rate=0.01)["timing"]["epochs"][-1]
    assert (last["samples"], last["validation_accuracy"]) == (16, 1)

    damaged = tmp_path / "train" / "dark" / "3.PNG"
    damaged.write_bytes(damaged.read_bytes()[:30])
    assert f"{damaged} is damaged" in mxnet.trial(**request)["reason"]


IMAGES = struct.pack(">4I", 0x803, 2, 2, 2) + bytes(range(8))
LABELS = struct.pack(">2I", 0x801, 2) + bytes([7, 1])


def test_idx_files_read_the_same_gzipped_or_not(tmp_path):
    (tmp_path / "train-images.idx3-ubyte").write_bytes(IMAGES)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(LABELS))
    found = find_images(tmp_path)
    assert (found.labels, found.pixels, found.size) == ([7, 1], bytes(range(8)), (2, 2))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("train-images-idx3-ubyte", IMAGES[:-1], "truncated"),
        ("train-images-idx3-ubyte", b"", "truncated"),
        ("train-images-idx3-ubyte.gz", gzip.compress(IMAGES)[:-9], "truncated"),
        ("train-images-idx3-ubyte", b"<html>Not found</html>", "not an idx file"),
        ("other", b"", "train-images-idx3-ubyte is missing"),
    ],
    ids=["cut", "empty", "cut-gzip", "error-page", "missing"],
)
def test_a_bad_idx_file_is_named(tmp_path, name, content, cause):
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(LABELS)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CaseError, match=cause):
        find_images(tmp_path)
