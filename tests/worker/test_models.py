import pytest
from support.workers import ZOO_PARAMETERS, model

from orchestrator.core.catalog import STUDIES, ZOO

SMALLEST_NORMAL_HALF, LARGEST_HALF = 6.1e-5, 65504


def test_every_built_in_model_has_its_published_parameter_count(mxnet):
    own = {"fcn8s": 134_489_759, "alexnet_small": 45_510_474, "pool_dense": 2260}
    assert set(ZOO) == set(ZOO_PARAMETERS)
    assert mxnet.probe("engine:parameter_counts", inputs=ZOO | STUDIES) == ZOO_PARAMETERS | own


def test_fcn8s_has_the_shapes_of_the_paper(mxnet):
    assert mxnet.probe("engine:fcn8s_shapes")[2:] == [
        *([256, 64, 54], [512, 32, 27], [512, 16, 13]),
        *([21, 23, 17], [21, 49, 37], [21, 407, 311], [21, 320, 240]),
    ]


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name == "mobilenet0.25" else pytest.mark.large)
        for name in ZOO
    ],
)
def test_a_zoo_model_trains_and_infers_within_float16s_range(mxnet, name):
    least, most = mxnet.probe("engine:activations", name=name, shape=ZOO[name])
    assert 100 * SMALLEST_NORMAL_HALF < least < most < LARGEST_HALF / 100
    for mode in ("inference", "training"):
        reply = mxnet.trial(model=name, input=ZOO[name], mode=mode, api="module")
        assert reply["status"] == "ok", reply
        assert reply["setup"]["parameters"] == ZOO_PARAMETERS[name]


@pytest.mark.parametrize(
    ("function", "api"),
    [
        ("plain_block", "imperative"),
        ("ReadsItsShape", "imperative"),
        ("symbol_with_softmax", "symbol_block"),
    ],
)
def test_a_model_that_cannot_be_hybridized_gets_a_style_that_suits_it(mxnet, function, api):
    reply = mxnet.trial(model=model(f"small.py:{function}"), input="8", mode="training")
    assert reply["setup"]["api"] == api


def test_a_style_that_a_model_cannot_have_is_skipped_not_swapped(mxnet):
    reply = mxnet.trial(model=model("small.py:plain_block"), input="8", api="module")
    assert reply["status"] == "skipped"
    assert "not a HybridBlock" in reply["reason"]


def test_a_symbols_label_is_not_counted_as_a_weight(mxnet):
    reply = mxnet.trial(model=model("small.py:symbol_with_softmax"), input="8", api="module")
    assert reply["setup"]["parameters"] == (8 * 6 + 6) + 2 * 6 + (6 * 5 + 5)


@pytest.mark.parametrize("api", ["hybrid", "module", "executor"])
def test_a_model_may_have_several_typed_inputs_and_outputs(mxnet, api):
    inputs = {"tokens": {"shape": "5", "dtype": "int32", "high": 50}, "features": {"shape": "7"}}
    reply = mxnet.trial(model=model("small.py:TwoInTwoOut"), input=inputs, mode="training", api=api)
    assert reply["setup"]["input_shapes"] == [[2, 5], [2, 7]]
    assert reply["setup"]["output_shapes"] == [[2, 3], [2, 1]]


@pytest.fixture(scope="module")
def saved(mxnet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    mxnet.probe("engine:save", model="pool_dense", shape=[1, 28, 28], folder=str(folder))
    return folder


def test_weights_load_from_saved_and_exported_files(mxnet, saved):
    def request(name, weights, **more):
        return {"model": name, "input": "1x28x28", "weights": str(saved / weights), **more}

    requests = [
        request("pool_dense", "net-0000.params"),
        request("pool_dense", "saved.params"),
        request(str(saved / "net-symbol.json"), "net-0000.params", api="module"),
        request("pool_dense", "saved.params", classes=3),
    ]
    *loaded, new_head = mxnet.probe("engine:first_weights", requests=requests)
    assert loaded == [[0.01]] * 3
    assert new_head != [0.01]


def test_weights_that_do_not_fit_are_named(mxnet, saved):
    reply = mxnet.trial(model="pool_dense", input="1x20x20", weights=str(saved / "saved.params"))
    assert reply["reason"] == (
        "the weights do not fit: the model's 2.weight has shape (10, 121) "
        "and the file has shape (10, 225)"
    )


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"model": "alexnet_small", "input": "3x16x16"}, "cannot run on input 3x16x16"),
        ({"model": "pool_dense", "input": "1x9x9", "weights": __file__}, "is not an MXNet .params"),
        ({"model": model("small.py:dens"), "input": "8"}, "has no function dens; it has: dense"),
        ({"model": model("small.py:half_precision"), "input": "8"}, "float16"),
    ],
)
def test_a_case_that_cannot_run_says_why_in_one_line(mxnet, request_, cause):
    reply = mxnet.trial(**request_)
    assert reply["status"] == "failed"
    assert cause in reply["reason"]
    assert "\n" not in reply["reason"]


@pytest.mark.parametrize("name", ["resnet18_v1", model("small.py:symbol_with_softmax")])
@pytest.mark.parametrize(("dtype", "weights"), [("float16", "float16"), ("amp", "float32")])
def test_half_precision_reaches_the_heavy_operators(mxnet, name, dtype, weights):
    found = mxnet.probe("engine:compute_types", request={"model": name, "dtype": dtype})
    assert found == {"compute": ["float16"], "weights": [weights], "statistics": ["float32"]}
