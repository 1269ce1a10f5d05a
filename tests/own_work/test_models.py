"""Other models of the kinds in the shared cases."""

import re

import pytest
from support.commands import MODELS
from support.workers import model

STATE = {"state": {"shape": "4"}, "x": {"shape": "8"}}
TRAINS = {"mode": "training"}
# By name: the function, its keys, and what is expected of the setup or said in the reason.
TORCH = {
    "object": ("Outputs", TRAINS | {"args": {"kind": "object"}}, {"output_shapes": [[2, 4]]}),
    "distribution": ("Outputs", TRAINS | {"args": {"kind": "distribution"}}, {}),
    "named loss": ("Outputs", TRAINS | {"args": {"kind": "named loss"}}, {}),
    "a loss of one value": ("Outputs", TRAINS | {"args": {"kind": "one loss"}}, {}),
    "a loss of minus infinity": (
        "Outputs",
        TRAINS | {"args": {"kind": "infinite loss"}},
        "not finite",
    ),
    "a penalty is not the loss": ("PenaltyOnly", TRAINS, {}),
    "no tensor": ("Outputs", {"args": {"kind": "nothing"}}, "returned str, with no tensor"),
    "inputs in another order": ("Recurrent", TRAINS | {"input": STATE}, {"parameters": 168}),
    "a missing state": ("Recurrent", {}, "forward also needs state; name each under input"),
    "one value in each sample": (
        "ById",
        TRAINS | {"input": {"user": {"shape": "", "dtype": "int64", "high": 3}}},
        {"input_shapes": [[2]]},
    ),
    "an id out of range": (
        "ById",
        {"input": {"user": {"shape": "9", "dtype": "int64"}}},
        "lower its high",
    ),
    "an example whose rows are no samples": (
        "sequence_first",
        {},
        "give a function that takes the batch size",
    ),
    "a loss layer": ("with_a_loss_layer", TRAINS, {}),
    "scores for each token": (
        "ByToken",
        TRAINS | {"input": {"tokens": {"shape": "5", "dtype": "int64"}}},
        {},
    ),
    "keywords": ("TakesAnything", {"input": {"x": {"shape": "8"}, "scale": {"shape": "1"}}}, {}),
    "exported": ("exported_with_keywords", TRAINS | {"input": STATE}, {"parameters": 168}),
    "overrides": ("Overrides", TRAINS | {"dtype": "bfloat16"}, {"parameters": 36}),
    "an override that freezes": ("Freezes", TRAINS, {}),
    "precision and layout": (
        "Mixed",
        TRAINS | {"input": "3x6x6", "dtype": "bfloat16", "memory_layout": "channels_last"},
        {},
    ),
    "lazy": (
        "lazy",
        TRAINS | {"input": "3x4x4", "memory_layout": "channels_last"},
        {"parameters": 74},
    ),
    "masks": ("mask_rcnn", TRAINS | {"input": "3x32x32"}, {"output_shapes": [[]] * 5}),
    "batch and loss": (
        "own",
        TRAINS | {"args": {"parts": ["batch", "loss"]}},
        {"input_shapes": [[2, 8], [2]]},
    ),
    "an example is resized": (
        "own",
        {"args": {"parts": ["example", "loss"]}, "batch_size": 5},
        {"input_shapes": [[5, 8], [5]], "output_shapes": [[5, 4]]},
    ),
    "a batch of another size": (
        "own",
        {"args": {"parts": ["fixed", "loss"]}},
        r"batch\(2\) gave nothing",
    ),
    "whole step": (
        "own",
        TRAINS | {"args": {"parts": ["batch", "optimizer", "step"]}},
        {"notes": ["the model's function supplies its own batch and step and optimizer"]},
    ),
    "a misspelt part": ("own", {"args": {"parts": ["los"]}}, "it needs model, and may have batch"),
    "wrong args": ("own", {}, "own\\(\\) does not fit the job's args: missing .* 'parts'"),
    "an assertion": (
        "Broken",
        {"args": {"how": "assert"}},
        r"^AssertionError: no licence \(as_written.py, line \d+\)$",
    ),
    "a layer's shape": (
        "Broken",
        {"args": {"how": "shape"}},
        r"^RuntimeError: .*line \d+\); each sample was 8$",
    ),
    "a package": (
        "Broken",
        {"args": {"how": "import"}},
        r"line \d+\); add its package to requirements",
    ),
}
CHECKPOINTS = {
    **{name: {} for name in ("lightning", "deep", "tied", "hostile")},
    "legacy": "the format of before PyTorch 1.6",
    "whole": "if it is a whole pickled model, save",
    "other": "the weights do not fit: Missing",
    "cut": "is truncated",
}
RANKER = {"features": {"shape": "3"}, "tokens": {"shape": "5", "dtype": "int32"}}
LABELLED = {"input": {"x": {"shape": "8"}, "label": {"shape": "1", "dtype": "float"}}}
MXNET = {
    **{
        f"inputs in another order, {api}": (
            "Ranker",
            TRAINS | {"input": RANKER, "api": api},
            {"parameters": 416},
        )
        for api in ("hybrid", "module")
    },
    **{
        f"own loss, {api}": ("WithLoss", TRAINS | LABELLED | {"api": api}, {})
        for api in ("hybrid", "executor")
    },
    "a dict": ("WithLoss", TRAINS | LABELLED | {"args": {"as_dict": True}}, {"api": "imperative"}),
    **{
        f"a label is no weight, {api}": ("with_a_label", TRAINS | {"api": api}, {"parameters": 36})
        for api in ("symbol_block", "module")
    },
    "own loss function": (
        "own",
        TRAINS | {"args": {"whole": False}},
        {"input_shapes": [[2, 8], [2]]},
    ),
    "own step": ("own", TRAINS | {"args": {"whole": True}}, {"parameters": 36}),
}


def check(reply, expected):
    if isinstance(expected, str):
        assert (reply["status"], bool(re.search(expected, reply["reason"]))) == ("failed", True), (
            reply
        )
    else:
        assert reply["status"] == "ok", reply
        assert expected.items() <= reply["setup"].items()


@pytest.fixture(scope="module")
def folder(torch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    torch.probe("checkpoints:write", folder=str(folder))
    return folder


@pytest.fixture(scope="module")
def replies(torch, folder):
    requests = {
        name: {"model": model(f"as_written.py:{function}"), **keys}
        for name, (function, keys, _) in TORCH.items()
    }
    for name in CHECKPOINTS:
        requests[name] = {
            "model": model("as_written.py:Tied"),
            "weights": str(folder / f"{name}.pt"),
        }
    requests["pt2"] = {"model": str(folder / "linear.pt2"), **TRAINS}
    requests = {name: {"engine": "torch", "input": "8"} | keys for name, keys in requests.items()}
    return torch.probe(
        "trials:replies", requests=requests, imports=["torch._dynamo", "torchvision"]
    )


@pytest.mark.parametrize("name", TORCH)
def test_torch(replies, name):
    check(replies[name], TORCH[name][2])


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_checkpoints(replies, name, folder):
    check(replies[name], CHECKPOINTS[name])
    assert not (folder / "touched").exists()


def test_an_exported_program_is_a_model(replies):
    check(replies["pt2"], {"parameters": 36})


@pytest.mark.parametrize(
    ("function", "args", "expected"),
    [
        ("SkipsALayer", {}, '"find_unused_parameters": True'),
        ("skips_and_says_so", {}, {}),
        ("own", {"parts": ["batch", "optimizer", "step"]}, {}),
    ],
)
def test_two_devices(torch, function, args, expected):
    name = model(f"as_written.py:{function}")
    check(
        torch.trial(engine="torch", model=name, args=args, input="8", device_count=2, **TRAINS),
        expected,
    )


@pytest.mark.parametrize("name", MXNET)
@pytest.mark.slow
def test_mxnet(mxnet, name):
    function, keys, expected = MXNET[name]
    request = {"model": f"{MODELS}/as_written_for_mxnet.py:{function}", "input": "8"} | keys
    check(mxnet.trial(**request), expected)
