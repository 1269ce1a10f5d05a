"""Each model and data case of the shared folder gives its expected result."""

import shutil

import pytest
from support.commands import submit
from support.needs import shared


@pytest.fixture
def case(home, torch, mxnet):
    def run(name, *words, code=0):
        source = shared(f"cases/{name}")
        shutil.copytree(source, home, dirs_exist_ok=True, copy_function=shutil.copyfile)
        job = (home / "job.yaml").read_text()
        return submit(home, job, "--set=device=cpu", *words, standing=True, code=code).results

    return run


@pytest.mark.parametrize(
    ("name", "count", "parameters"),
    [
        ("mx-lstm-states", 5, 1732),
        ("torch-checkpoints", 6, 36),
        ("torch-detector-training", 2, 2_220_380),
        ("torch-exported-program", 1, 36),
        ("torch-relative-import", 2, 36),
        pytest.param("torch-unused-ddp", 2, 54, marks=pytest.mark.alone),
    ],
)
def test_all_are_ok_with_their_parameters(case, name, count, parameters):
    assert [(one["status"], one["parameters"]) for one in case(name)] == [
        ("ok", parameters)
    ] * count


def test_names_that_forward_has_go_by_keyword(case):
    results = case("torch-named-inputs")
    assert [one["parameters"] for one in results] == [836] * 3
    assert results[2]["output_shapes"] == [[], [2, 4]]


def test_outputs_may_be_objects(case):
    results = case("torch-output-objects")
    assert [(one["parameters"], one["output_shapes"]) for one in results] == [(36, [[2, 4]])] * 4


def test_a_models_own_loss_is_the_only_one(case):
    keys = ["profile=true", "measure={repeats: 1, warmup: 1, steps: 1}"]
    both, loss = case("torch-own-loss", *(f"--set={key}" for key in keys))
    assert both["parameters"] == loss["parameters"] == 6_400_000
    calls = [{op["name"]: op["calls"] for op in one["operators"]} for one in (both, loss)]
    assert calls[0] == calls[1]


def test_both_engines_have_a_peak_memory(case):
    assert all(one["peak_memory_mib"] > 5 for one in case("mx-no-peak-memory"))


def test_data_layouts(case):
    nested, flat, webp = case("data-layouts", code=1)
    assert (nested["parameters"], flat["status"]) == (23_530, "ok")
    assert "data: val has no class folders, so it is not used for validation" in flat["notes"]
    assert "is a WebP image" in webp["reason"]
