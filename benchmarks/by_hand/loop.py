"""A careful timing loop, as one writes it without orchestrate. It prints samples per second.

Usage: python loop.py ENGINE MODEL MODE BATCH INPUT WARM-UP_SECONDS TIMED_SECONDS
"""

import math
import sys
import time
from collections.abc import Callable

import models

Action = Callable[[], object]
MLP_DEPTH = 3


def with_mxnet(name: str, trains: bool, shape: list[int]) -> tuple[Action, Action]:
    import mxnet as mx

    zoo = mx.gluon.model_zoo.vision
    net = models.mxnet_mlp(shape[1], MLP_DEPTH) if name == "mlp" else zoo.get_model(name)
    net.initialize(mx.init.MSRAPrelu())
    net.hybridize(static_alloc=True, static_shape=True)
    inputs, labels = mx.nd.random.uniform(-1, 1, tuple(shape)), mx.nd.arange(shape[0]) % 10
    if not trains:
        return lambda: net(inputs).wait_to_read(), mx.nd.waitall
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
    criterion = mx.gluon.loss.SoftmaxCrossEntropyLoss()

    def train() -> None:
        with mx.autograd.record():
            loss = criterion(net(inputs), labels)
        loss.backward()
        trainer.step(shape[0])

    return train, mx.nd.waitall


def with_torch(name: str, trains: bool, shape: list[int]) -> tuple[Action, Action]:
    import torch

    if name == "mlp":
        net = models.torch_mlp(shape[1], MLP_DEPTH)
    else:
        import torchvision

        net = torchvision.models.get_model(name.removesuffix("_v1"))
    net.train(trains)
    inputs, labels = torch.empty(shape).uniform_(-1, 1), torch.arange(shape[0]) % 10
    if not trains:
        torch.set_grad_enabled(False)
        return lambda: net(inputs), lambda: None
    optimizer = torch.optim.SGD(net.parameters(), lr=0.001)

    def train() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(inputs), labels).backward()
        optimizer.step()

    return train, lambda: None


def actions(engine: str, model: str, mode: str, batch: str, sizes: str) -> tuple[Action, Action]:
    """One step, and the wait for all that steps have queued."""
    build = {"mxnet": with_mxnet, "torch": with_torch}[engine]
    return build(model, mode == "training", [int(batch), *map(int, sizes.split("x"))])


def seconds_per_step(step: Action, wait: Action, warm_up: float, window: float) -> float:
    step()
    wait()
    steps, started = 0, time.perf_counter()
    while steps < 2 or time.perf_counter() - started < warm_up:
        step()
        wait()
        steps += 1
    steps = max(2, math.ceil(window * steps / (time.perf_counter() - started)))
    started = time.perf_counter()
    for _ in range(steps):
        step()
    wait()
    return (time.perf_counter() - started) / steps


if __name__ == "__main__":
    engine, model, mode, batch, sizes, warm_up, window = sys.argv[1:]
    step, wait = actions(engine, model, mode, batch, sizes)
    print(int(batch) / seconds_per_step(step, wait, float(warm_up), float(window)))
