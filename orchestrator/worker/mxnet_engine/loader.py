"""Real data through Gluon's DataLoader."""

from __future__ import annotations

from typing import Any

import mxnet as mx

from ..feeding import Feeder
from ..workloads.network import NetworkRequest
from .feeds import DeviceBatch, input_dtype


class _OpenCv:
    failures: tuple[type[Exception], ...] = (mx.MXNetError,)

    def decode(self, content: bytes, channels: int) -> Any:
        return mx.image.imdecode(content, int(channels == 3)).asnumpy()

    def resize(self, image: Any, height: int, width: int) -> Any:
        return mx.image.imresize(mx.nd.array(image, dtype="uint8"), width, height).asnumpy()


def make_feeder(request: NetworkRequest) -> Feeder:
    """Call it before making the network: the workers are forked, and should not inherit a GPU."""

    def make_loader(samples: Any, order: Any) -> Any:
        return mx.gluon.data.DataLoader(
            samples, batch_sampler=order, num_workers=request.data_workers
        )

    return Feeder(request, _OpenCv(), make_loader)


def next_batch(
    feeder: Feeder, request: NetworkRequest, devices: list[Any], outputs: int
) -> list[DeviceBatch]:
    pixels, labels = feeder.next(mx.nd.waitall)
    shares, start = [], 0
    for size, device in zip(request.device_batches, devices):
        part = pixels[start : start + size].as_in_context(device)
        part = part.astype(input_dtype(request.inputs[0], request))
        answers = labels[start : start + size].as_in_context(device)
        shares.append(
            DeviceBatch([part / 255 if request.scale_pixels else part], [answers] * outputs)
        )
        start += size
    return shares
