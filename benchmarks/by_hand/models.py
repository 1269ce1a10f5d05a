"""Models for both sides of a benchmark. Each imports only its own engine."""

import time
from typing import Any

WAITING_BATCH = 32


def mxnet_mlp(width: int, depth: int) -> Any:
    from mxnet.gluon import nn

    net = nn.HybridSequential()
    net.add(*(nn.Dense(width, activation="relu") for _ in range(depth)), nn.Dense(10))
    return net


def torch_mlp(width: int, depth: int) -> Any:
    from torch import nn

    layers = [layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(width, 10))


def nothing() -> Any:
    from mxnet.gluon import nn

    return nn.HybridLambda("identity")


def _wait(ms: int, rows: int) -> None:
    """Sleeps, as the host does in a GPU's step. Passes of another size only set the model up."""
    if rows == WAITING_BATCH:
        print("step at", time.monotonic())
        time.sleep(ms / 1000)


def mxnet_waiting(ms: int) -> Any:
    from mxnet.gluon import nn

    def layer(inputs: Any) -> Any:
        _wait(ms, len(inputs))
        return inputs

    net = nn.Sequential()
    net.add(nn.Dense(10), nn.Lambda(layer))
    return net


def torch_waiting(ms: int) -> Any:
    from torch import nn

    net = nn.Linear(8, 10)
    net.register_forward_pre_hook(lambda _, inputs: _wait(ms, len(inputs[0])))
    return net
