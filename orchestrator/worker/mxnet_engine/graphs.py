"""Goes between Gluon blocks and Symbols, so that any model runs in any API style."""

from __future__ import annotations

import json
import math
import re
from typing import Any

import mxnet as mx

from ..failures import CaseError
from ..nesting import named_tensors
from ..workloads.network import InputSpec

# What each training head computes when it has no label.
_HEADS = {
    "SoftmaxOutput": "softmax",
    "Softmax": "softmax",
    "LogisticRegressionOutput": "sigmoid",
    "LinearRegressionOutput": "_copy",
    "MAERegressionOutput": "_copy",
    "SVMOutput": "_copy",
}
_SOUNDS_LIKE_AN_INPUT = re.compile(r"label|target|state|mask|length")


def is_array(value: Any) -> bool:
    return isinstance(value, (mx.nd.NDArray, mx.sym.Symbol))


def flatten(outputs: Any) -> list[Any]:
    arrays = [array for _, array in named_tensors(outputs, is_array)]
    return [
        part
        for array in arrays
        for part in (array if isinstance(array, mx.sym.Symbol) else [array])
    ]


def own_losses(symbol: Any) -> list[bool]:
    """For each output, whether the graph has marked it as a loss."""
    graph = json.loads(symbol.tojson())
    return [graph["nodes"][head[0]]["op"] in ("MakeLoss", "make_loss") for head in graph["heads"]]


def with_zero_states(
    symbol: Any, names: list[str], inputs: list[InputSpec], dtype: str
) -> tuple[Any, list[str]]:
    """The graph with zeros for the inputs that the job does not name, and their names.

    An RNN's first state or a label looks like a weight, but its shape grows with the batch.
    """
    one, two = (
        symbol.infer_shape_partial(**{n: (size, *spec.shape) for n, spec in zip(names, inputs)})[0]
        for size in (1, 2)
    )
    first, zeros = mx.sym.var(names[0]), {}
    for name, small, large in zip(symbol.list_arguments(), one or (), two or ()):
        if name not in names and small != large and all(small):
            axis = next(index for index, size in enumerate(small) if size != large[index])
            row = mx.sym.zeros((1, math.prod(small)), dtype=dtype)
            rows = mx.sym.broadcast_like(row, mx.sym.BlockGrad(first), lhs_axes=(0,), rhs_axes=(0,))
            shape = (*small[:axis], -1, *small[axis + 1 :])
            zeros[name] = mx.sym.BlockGrad(mx.sym.reshape(rows, shape))
        elif (
            name not in names and not (small and all(small)) and _SOUNDS_LIKE_AN_INPUT.search(name)
        ):
            raise CaseError(f"the model also takes {name}; name it under input, beside {names[0]}")
    return (symbol(**{names[0]: first}, **zeros) if zeros else symbol), list(zeros)


def nodes(symbol: Any) -> list[dict[str, Any]]:
    """In an order where inputs come before their users."""
    return list(json.loads(symbol.tojson())["nodes"])


def heads(symbol: Any) -> list[list[int]]:
    """For each output, its node's index and its place among that node's outputs."""
    return list(json.loads(symbol.tojson())["heads"])


def without_labels(symbol: Any) -> Any:
    """The graph with its training heads made plain, and its weights free to take any precision.

    Every style then trains against the same loss, and inference needs no label.
    """
    graph = json.loads(symbol.tojson())
    for node in graph["nodes"]:
        attributes = node.get("attrs", {})
        if node["op"] == "null":
            attributes.pop("__dtype__", None)
        elif node["op"] in _HEADS:
            node["op"], node["inputs"] = _HEADS[node["op"]], node["inputs"][:1]
            axis = "-1" if attributes.get("preserve_shape") in ("True", "1") else "1"
            node["attrs"] = {"axis": axis} if node["op"] == "softmax" else {}
    return mx.sym.load_json(json.dumps(_with_last_steps_sliced(graph)))


def _with_last_steps_sliced(graph: dict[str, Any]) -> dict[str, Any]:
    """In Gluon, the backward pass of a SequenceLast with no lengths corrupts memory."""
    rewritten: list[dict[str, Any]] = []
    places: list[int] = []
    for node in graph["nodes"]:
        node["inputs"] = [[places[source], *rest] for source, *rest in node["inputs"]]
        if node["op"] == "SequenceLast" and len(node["inputs"]) == 1:
            axis = {"axis": node.get("attrs", {}).get("axis", "0")}
            last = {"op": "slice_axis", "attrs": {**axis, "begin": "-1", "end": "None"}}
            rewritten.append({**node, **last, "name": f"{node['name']}_slice"})
            node.update(op="squeeze", attrs=axis, inputs=[[len(rewritten) - 1, 0, 0]])
        places.append(len(rewritten))
        rewritten.append(node)
    return {
        "nodes": rewritten,
        "arg_nodes": [places[index] for index in graph["arg_nodes"]],
        "heads": [[places[source], *rest] for source, *rest in graph["heads"]],
        "attrs": graph.get("attrs", {}),
    }


def input_names(symbol: Any, inputs: list[InputSpec]) -> list[str]:
    arguments = symbol.list_arguments()
    names = [spec.name or ("data" if "data" in arguments else arguments[0]) for spec in inputs]
    unknown = [name for name in names if name not in arguments]
    if unknown:
        raise CaseError(f"the model has no input {unknown[0]}; it begins with {arguments[0]}")
    # An input that is not named would be taken for a weight, and trained.
    unnamed = [name for name in arguments if re.fullmatch(r"data\d*", name) and name not in names]
    if unnamed:
        example = ", ".join(f"{name}: SHAPE" for name in [*names, *unnamed])
        raise CaseError(f"the model has several inputs; name each, as in input: {{{example}}}")
    return names


def after_weights(graph: list[dict[str, Any]], trainable: set[str]) -> list[bool]:
    """For each node, whether it is a trainable weight or has one before it."""
    fed: list[bool] = []
    for node in graph:
        is_weight = node["op"] == "null" and node["name"] in trainable
        fed.append(is_weight or any(fed[source[0]] for source in node["inputs"]))
    return fed


def without_gradient(symbol: Any, trainable: set[str]) -> set[str]:
    """Operators that nowhere in the graph have a trainable weight before them."""
    graph = nodes(symbol)
    fed = after_weights(graph, trainable)
    with_gradient = {node["op"] for node, is_fed in zip(graph, fed) if is_fed}
    return {node["op"] for node in graph} - with_gradient
