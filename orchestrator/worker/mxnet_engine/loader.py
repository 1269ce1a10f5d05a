"""Real data through Gluon's DataLoader, with the time that the devices wait for it."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Iterable, Iterator

import mxnet as mx
import numpy as np

from ..datasets import Images, find_images, is_whole
from ..failures import CaseError
from ..request import Request
from .feeds import Share, input_dtype
from .objective import Output

NO_LABEL = -1


class _Samples:
    """Bytes in the model's input shape; devices convert them. A negative index is padding."""

    def __init__(self, images: Images, shape: tuple[int, ...]) -> None:
        self._images, self._shape = images, shape
        self._pixels = None
        if images.pixels:
            self._pixels = np.frombuffer(images.pixels, "uint8").reshape(-1, *images.size, 1)
        is_image = len(shape) == 3 and shape[0] in (1, 3)
        if not is_image and not (images.pixels and math.prod(shape) == math.prod(images.size)):
            raise CaseError("real data needs an input of 1 or 3 channels, such as 3x224x224")
        self._is_image = is_image

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        label = np.float32(self._images.labels[index] if index >= 0 else NO_LABEL)
        image = self._decode(index) if self._pixels is None else self._pixels[index]
        if not self._is_image:
            return image.reshape(self._shape), label
        _, height, width = self._shape
        if image.shape[:2] != (height, width):
            image = mx.image.imresize(mx.nd.array(image, dtype="uint8"), width, height).asnumpy()
        return np.broadcast_to(image.transpose(2, 0, 1), self._shape), label

    def _decode(self, index: int) -> Any:
        path = self._images.files[index]
        with contextlib.suppress(OSError, mx.MXNetError):
            content = Path(path).read_bytes()
            if is_whole(content):
                return mx.image.imdecode(content, int(self._shape[0] == 3)).asnumpy()
        raise CaseError(f"data: {path} is damaged or unreadable; replace or remove it")


class _Order:
    """A batch sampler whose batches are set before each pass."""

    batches: Iterable[list[int]] = ()

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)


class Loader:
    """Make it before the network: its workers are forked, and should not inherit a GPU."""

    def __init__(self, request: Request) -> None:
        self._request, self._batch = request, sum(request.shares)
        self._images = find_images(Path(request.data))
        # A last, partial batch would be a second shape.
        self.steps_per_epoch = self._images.training // self._batch
        if not self.steps_per_epoch:
            count = self._images.training
            raise CaseError(f"data: {count} images do not fill one batch of {self._batch}")
        self.waited = 0.0
        self._order, self._random = _Order(), np.random.RandomState(request.node_rank)
        self._loader = mx.gluon.data.DataLoader(
            _Samples(self._images, request.inputs[0].shape),
            batch_sampler=self._order,
            num_workers=request.data_workers,
        )
        self._fetcher = ThreadPoolExecutor(1)
        self._pass: Iterator[Any] = iter(())
        self._next: Future[Any] | None = None
        self._cycling = False

    def check_labels(self, outputs: list[Output]) -> None:
        needed = max(self._images.labels) + 1
        for output in outputs:
            if len(output.shape) != 2 or output.shape[1] < needed:
                found = "x".join(map(str, output.shape[1:])) or "one value"
                raise CaseError(f"the data has {needed} classes, and the model's output is {found}")

    def begin_cycling(self) -> None:
        """Shuffled training data without end."""
        passes = (self._shuffled(self.steps_per_epoch) for _ in itertools.count())
        self._begin(
            itertools.takewhile(lambda _: self._cycling, itertools.chain.from_iterable(passes))
        )
        self._cycling = True

    def begin_epoch(self, steps: int) -> None:
        self._begin(self._shuffled(steps))

    def begin_validation(self, most_steps: int | None) -> int:
        """Returns the number of batches. The last is padded with samples that have no label."""
        indexes = list(range(self._images.training, len(self._images.labels)))
        indexes += [-1] * (-len(indexes) % self._batch)
        batches = np.reshape(indexes, (-1, self._batch)).tolist()[:most_steps]
        self._begin(batches)
        return len(batches)

    def next(self, devices: list[Any], outputs: int) -> list[Share]:
        fetch = self._next or self._fetcher.submit(next, self._pass)
        if not fetch.done():
            # Waiting while the devices still have work costs nothing, so it is not counted.
            mx.nd.waitall()
            idle = time.monotonic()
            fetch.result()
            self.waited += time.monotonic() - idle
        pixels, labels = fetch.result()
        self._next = self._fetcher.submit(next, self._pass, None)

        request, shares, start = self._request, [], 0
        for size, device in zip(request.shares, devices):
            part = pixels[start : start + size].as_in_context(device)
            part = part.astype(input_dtype(request.inputs[0], request))
            answers = labels[start : start + size].as_in_context(device)
            shares.append(
                Share([part / 255 if request.scale_pixels else part], [answers] * outputs)
            )
            start += size
        return shares

    def _shuffled(self, steps: int) -> list[list[int]]:
        order = self._random.permutation(self._images.training)[: steps * self._batch]
        return list(order.reshape(steps, self._batch).tolist())

    def _begin(self, batches: Iterable[list[int]]) -> None:
        """Drains the pass before, so that its read-ahead does not slow this one."""
        self._cycling = False
        if self._next:
            self._next.result()
        for _ in self._pass:
            pass
        self._order.batches = batches
        self._pass, self._next = self._lazily(), None

    def _lazily(self) -> Iterator[Any]:
        """Reading starts with the first step, inside the timed window."""
        yield from self._loader
