"""The built-in models: Gluon's zoo, and three networks of our own."""

from __future__ import annotations

from typing import Any

from mxnet.gluon import HybridBlock, nn
from mxnet.gluon.model_zoo import vision


def built_in(name: str, classes: int | None) -> Any:
    options = {"classes": classes} if classes else {}
    if name in _OWN:
        return _OWN[name](**options)
    return vision.get_model(name, **options)


def _stack(*layers: Any) -> Any:
    stack = nn.HybridSequential()
    stack.add(*layers)
    return stack


def _conv(channels: int, kernel: int, **options: int) -> Any:
    return nn.Conv2D(channels, kernel, activation="relu", **options)


def alexnet_small(classes: int = 10) -> Any:
    return _stack(
        _conv(64, 11, strides=4),
        nn.MaxPool2D(3, 2),
        _conv(192, 5, padding=2),
        nn.MaxPool2D(3, 2),
        *(_conv(channels, 3, padding=1) for channels in (384, 256, 256)),
        nn.MaxPool2D(3, 2),
        nn.Flatten(),
        nn.Dense(4096, activation="relu"),
        nn.Dense(4096, activation="relu"),
        nn.Dense(classes),
    )


def pool_dense(classes: int = 10) -> Any:
    return _stack(nn.MaxPool2D(3, 2, padding=2), nn.Flatten(), nn.Dense(classes))


def _vgg_group(channels: int, count: int, first_padding: int = 1) -> Any:
    paddings = [first_padding] + [1] * (count - 1)
    return _stack(*(_conv(channels, 3, padding=size) for size in paddings), nn.MaxPool2D(2, 2))


class Fcn8s(HybridBlock):
    def __init__(self, classes: int = 21) -> None:
        super().__init__()
        self.to_pool3 = _stack(_vgg_group(64, 2, 100), _vgg_group(128, 2), _vgg_group(256, 3))
        self.to_pool4 = _vgg_group(512, 3)
        self.to_pool5 = _vgg_group(512, 3)
        self.head = _stack(_conv(4096, 7), nn.Dropout(0.5), _conv(4096, 1), nn.Dropout(0.5))
        self.score, self.score4, self.score3 = (nn.Conv2D(classes, 1) for _ in range(3))
        self.up5, self.up4, self.up3 = (
            nn.Conv2DTranspose(classes, 2 * step, step, output_padding=step - 1, use_bias=False)
            for step in (2, 2, 8)
        )

    def hybrid_forward(self, F: Any, image: Any) -> Any:
        def crop(maps: Any, offset: int, like: Any) -> Any:
            # Slices, because the Crop operator takes float32 only.
            shifted = F.slice(maps, begin=(None, None, offset, offset), end=(None,) * 4)
            return F.slice_like(shifted, like, axes=(2, 3))

        pool3 = self.to_pool3(image)
        pool4 = self.to_pool4(pool3)
        scores = self.up5(self.score(self.head(self.to_pool5(pool4))))
        scores = self.up4(scores + crop(self.score4(pool4), 5, scores))
        scores = self.up3(scores + crop(self.score3(pool3), 9, scores))
        return F.softmax(crop(scores, 31, image), axis=1)


_OWN = {"alexnet_small": alexnet_small, "pool_dense": pool_dense, "fcn8s": Fcn8s}
