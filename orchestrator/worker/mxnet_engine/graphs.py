"""Goes between Gluon blocks and Symbols, so that any model runs in any API style."""

from __future__ import annotations

import json
import re
from typing import Any

import mxnet as mx

from ..failures import CaseError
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


def flatten(outputs: Any) -> list[Any]:
    if isinstance(outputs, (list, tuple)):
        return [leaf for item in outputs for leaf in flatten(item)]
    return list(outputs) if isinstance(outputs, mx.sym.Symbol) else [outputs]


def nodes(symbol: Any) -> list[dict[str, Any]]:
    """In an order where inputs come before their users."""
    return list(json.loads(symbol.tojson())["nodes"])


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
    return mx.sym.load_json(json.dumps(graph))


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


def trace(block: Any, names: list[str]) -> Any:
    return mx.sym.Group(flatten(block(*map(mx.sym.var, names))))


def without_gradient(symbol: Any, trainable: set[str]) -> set[str]:
    """Operators that nowhere in the graph have a trainable weight before them."""
    graph = nodes(symbol)
    fed: list[bool] = []
    for node in graph:
        is_weight = node["op"] == "null" and node["name"] in trainable
        fed.append(is_weight or any(fed[source[0]] for source in node["inputs"]))
    with_gradient = {node["op"] for node, is_fed in zip(graph, fed) if is_fed}
    return {node["op"] for node in graph} - with_gradient
