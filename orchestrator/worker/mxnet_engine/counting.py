"""Counts a graph's arithmetic, by the rules of the torch engine's `counting`."""

from __future__ import annotations

import math
from typing import Any

from ..workloads.network import Counts
from . import graphs

_PRODUCTS = ("Convolution", "Deconvolution", "FullyConnected")
# Operators with products inside that are not counted, by a part of their names.
_OPAQUE = (
    "dot",
    "_gemm",
    "matmul",
    "rnn",
    "custom",
    "foreach",
    "while_loop",
    "einsum",
    "deformable",
)


def count(symbol: Any, shapes: dict[str, tuple[int, ...]], trainable: set[str]) -> Counts | None:
    """`trainable` is empty if there is no backward pass."""
    graph = graphs.nodes(symbol)
    if any(part in node["op"].lower() for node in graph for part in _OPAQUE):
        return None
    # Names may repeat, so the graph's nodes are found by their order.
    internals = symbol.get_internals()
    inferred = internals.infer_shape_partial(**shapes)[1] or []
    shape_of = {
        (node, output): shape
        for (node, output, *_), shape in zip(graphs.heads(internals), inferred)
    }
    counts, learns = Counts(), graphs.after_weights(graph, trainable)
    for index, node in enumerate(graph):
        if node["op"] in _PRODUCTS:
            data, weight = (tuple(source[:2]) for source in node["inputs"][:2])
            # Each of these values meets one slice of the weights.
            values = shape_of.get(data if node["op"] == "Deconvolution" else (index, 0))
            if not (values and shape_of.get(weight)):
                return None
            flops = 2 * math.prod(values) * math.prod(shape_of[weight][1:])
            passes = 1 + learns[data[0]] + learns[weight[0]]
            counts.add(flops * passes, node["op"] != "FullyConnected")
    return counts if counts.flops else None
