"""Models for both sides of a benchmark. Each imports only its own engine."""

import time
from typing import Any


def mxnet_mlp(width: int, depth: int) -> Any:
    from mxnet.gluon import nn

    net = nn.HybridSequential()
    net.add(*(nn.Dense(width, activation="relu") for _ in range(depth)), nn.Dense(10))
    return net


def torch_mlp(width: int, depth: int) -> Any:
    from torch import nn

    layers = [one for _ in range(depth) for one in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(width, 10))


def nothing() -> Any:
    from mxnet.gluon import nn

    print("building from", time.monotonic())
    return nn.HybridLambda("identity")
