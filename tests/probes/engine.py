"""Looks inside the MXNet engine. Runs in MXNet's environment."""

import mxnet as mx
import numpy as np

from orchestrator.worker.mxnet_engine import graphs
from orchestrator.worker.mxnet_engine.catalog import built_in
from orchestrator.worker.mxnet_engine.feeds import DeviceBatch
from orchestrator.worker.mxnet_engine.network import as_block, load_model
from orchestrator.worker.mxnet_engine.weights import is_counted
from orchestrator.worker.mxnet_engine.workload import build
from orchestrator.worker.workloads import parse_request
from orchestrator.worker.workloads.network import NetworkRequest


def _trace(block, names):
    return mx.sym.Group(graphs.flatten(block(*map(mx.sym.var, names))))


def _request(**keys):
    return NetworkRequest.of(parse_request(keys))


def _weights(workload):
    return [[copy.asnumpy() for copy in copies] for copies in workload.style.weights().values()]


def parameter_counts(inputs):
    counts = {}
    for name, shape in inputs.items():
        block = built_in(name, None)
        symbol = _trace(block, ["data"])
        shapes = symbol.infer_shape(data=(1, *map(int, shape.split("x"))))[0]
        sizes = dict(zip(symbol.list_arguments(), map(np.prod, shapes), strict=True))
        trained = [key for key, one in block.collect_params().items() if is_counted(one)]
        counts[name] = int(sum(sizes[key] for key in trained))
    return counts


def fcn8s_shapes():
    inner = _trace(built_in("fcn8s", None), ["data"]).get_internals()
    shapes = inner.infer_shape(data=(1, 3, 320, 240))[1]
    ops = [node["op"] for node in graphs.nodes(inner)]
    return [
        s[1:]
        for op, s in zip(ops, shapes, strict=True)
        if op in ("Pooling", "Deconvolution", "softmax")
    ]


def two_devices(requests):
    """How far the devices' weights are apart after training, and how far they moved."""
    found = []
    for request in requests:
        workload = build(_request(mode="training", device_count=2, **request))
        before = _weights(workload)
        for _ in range(3):
            workload.step()
        after = _weights(workload)
        found.append(
            {
                "copies": len(after[0]),
                "apart": max(float(abs(one - other).max()) for one, other in after),
                "moved": min(
                    float(abs(a[0] - b[0]).max()) for a, b in zip(before, after, strict=True)
                ),
            }
        )
    return found


def one_step(requests):
    """Outputs and gradients from equal weights and one batch, relative to the first request's."""
    found = []
    for given in requests:
        request = _request(mode="training", learning_rate=1, **given)
        workload = build(request)
        random = np.random.RandomState(1)
        inputs = random.uniform(-1, 1, (request.global_batch_size, *request.inputs[0].shape))
        labels = random.randint(0, 10, request.global_batch_size)
        cuts = np.cumsum(request.device_batches)[:-1]
        parts = zip(np.split(inputs, cuts), np.split(labels, cuts), strict=True)
        batch = [
            DeviceBatch([mx.nd.array(x, mx.cpu(i))], [mx.nd.array(y, mx.cpu(i))])
            for i, (x, y) in enumerate(parts)
        ]
        before = _weights(workload)
        outputs = np.concatenate([own[1].asnumpy() for own in workload.style.learn(batch)])
        workload.style.update()
        steps = [a[0] - b[0] for a, b in zip(before, _weights(workload), strict=True)]
        found.append((outputs, np.concatenate([step.ravel() for step in steps])))
        if len(found) == 1:
            first = found[0]
        found[-1] = [
            float(np.linalg.norm(own - other) / np.linalg.norm(other))
            for own, other in zip(found[-1], first, strict=True)
        ]
    return found


def activations(name, shape):
    """Over the layers of an inference pass: the least and the most of each one's largest value."""
    request = _request(model=name, input=shape, batch_size=2, api="imperative")
    workload, peaks = build(request), []

    def watch(block):
        if isinstance(block, mx.gluon.nn.Conv2D | mx.gluon.nn.Dense | mx.gluon.nn.BatchNorm):
            block.register_forward_hook(lambda _, __, out: peaks.append(out.abs().max().asscalar()))

    workload._network.block.apply(watch)
    workload.step()
    workload.verify()
    return [float(min(peaks)), float(max(peaks))]


def compute_types(request):
    """The types that the heavy operators would run in. No CPU can run them in float16."""
    request = _request(**request)
    block, names, *_ = as_block(load_model(request).model, request)
    if request.dtype == "amp":
        mx.contrib.amp.init()
    inner = _trace(block, names).get_internals()
    types = inner.infer_type(data="float16" if request.dtype == "float16" else "float32")[1]
    found = dict(zip(inner.list_outputs(), (one.__name__ for one in types), strict=True))
    heavy = [n["name"] for n in graphs.nodes(inner) if n["op"] in ("Convolution", "FullyConnected")]
    return {
        "compute": sorted({found[f"{name}_output"] for name in heavy}),
        "weights": sorted({kind for name, kind in found.items() if name.endswith("weight")}),
        "statistics": sorted({kind for name, kind in found.items() if name.endswith("_var")}),
    }


def save(model, shape, folder):
    """Writes `saved.params`, and the export `net-symbol.json` with `net-0000.params`."""
    block = load_model(_request(model=model)).model
    block.initialize(mx.init.Constant(0.01))
    block.hybridize()
    block(mx.nd.ones((1, *shape)))
    block.save_parameters(f"{folder}/saved.params")
    block.export(f"{folder}/net")
    return True


def first_weights(requests):
    workloads = (build(_request(batch_size=2, **request)) for request in requests)
    return [
        [round(float(c[0].flat[0]), 6) for c in _weights(one) if c[0].ndim > 1] for one in workloads
    ]


def write_images(folder, count):
    """Two classes, dark and bright, as PNG files of different sizes."""
    import struct
    import zlib
    from pathlib import Path

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    for part in ("train", "val"):
        for name, level in (("dark", 20), ("bright", 220)):
            Path(folder, part, name).mkdir(parents=True)
            for index in range(count):
                side = 8 + index
                rows = (b"\0" + bytes([level + index]) * 3 * side) * side
                header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
                png = header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
                Path(folder, part, name, f"{index}.PNG").write_bytes(b"\x89PNG\r\n\x1a\n" + png)
    return True
