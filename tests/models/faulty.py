"""Models that go wrong."""

import os
import signal
import sys
import time

from small import dense


def raises():
    raise ValueError("no such <b>layer</b> \x1b[31m")


def returns_a_number():
    return 3


def crashes():
    os.kill(os.getpid(), signal.SIGABRT)


def exits():
    sys.exit(0)


def hangs():
    time.sleep(600)


def floods():
    for _ in range(20_000):
        print('{"status": "ok"}' * 64)
    return dense()


def gives_nan():
    import mxnet as mx

    net = dense()
    net.add(mx.gluon.nn.HybridLambda(lambda F, x: F.log(-1 - x * x)))
    return net


def too_big():
    raise MemoryError


def asks_the_engine_for_too_much():
    import resource

    import mxnet as mx

    resource.setrlimit(resource.RLIMIT_DATA, (4 * 2**30,) * 2)
    mx.nd.zeros(2**30, dtype="float64").wait_to_read()


def leaves_a_file():
    for folder in (".", os.path.dirname(__file__)):  # noqa: PTH120
        assert "left" not in os.listdir(folder)  # noqa: PTH208
    os.mkdir("left")  # noqa: PTH102
    return dense()


def only_says_out_of_memory(text):
    raise RuntimeError(text)
