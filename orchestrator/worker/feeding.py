"""Real data on its way to an engine: its order, and the time that devices wait for it."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import itertools
import math
import random
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Protocol

import numpy as np

from .datasets import Images, find_images, format_of, is_whole
from .failures import CaseError
from .workloads.network import NetworkRequest

NO_LABEL = -1


class Codec(Protocol):
    """An engine's own image functions, on arrays of height × width × channels."""

    failures: tuple[type[Exception], ...]

    def decode(self, content: bytes, channels: int) -> Any: ...

    def resize(self, image: Any, height: int, width: int) -> Any: ...


class Pillow:
    failures: tuple[type[Exception], ...] = (SyntaxError, ValueError)

    def decode(self, content: bytes, channels: int) -> Any:
        from PIL import Image

        return np.atleast_3d(
            Image.open(io.BytesIO(content)).convert("RGB" if channels == 3 else "L")
        )

    def resize(self, image: Any, height: int, width: int) -> Any:
        from PIL import Image

        picture = Image.fromarray(image[:, :, 0] if image.shape[2] == 1 else image)
        return np.atleast_3d(picture.resize((width, height), Image.Resampling.BILINEAR))


class _Samples:
    """Bytes in the model's input shape; devices convert them. A negative index is padding."""

    def __init__(self, images: Images, shape: tuple[int, ...], codec: Codec) -> None:
        self._images, self._shape, self._codec = images, shape, codec
        self._pixels = None
        if images.pixels:
            self._pixels = np.frombuffer(images.pixels, "uint8").reshape(-1, *images.size, 1)
        self._is_image = len(shape) == 3 and shape[0] in (1, 3)
        if not (self._is_image or (images.pixels and math.prod(shape) == math.prod(images.size))):
            raise CaseError("real data needs an input of 1 or 3 channels, such as 3x224x224")

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        label = np.float32(self._images.labels[index] if index >= 0 else NO_LABEL)
        image = self._decode(index) if self._pixels is None else self._pixels[index]
        if not self._is_image:
            return image.reshape(self._shape).copy(), label
        _, height, width = self._shape
        if image.shape[:2] != (height, width):
            image = self._codec.resize(image, height, width)
        return np.broadcast_to(image.transpose(2, 0, 1), self._shape).copy(), label

    def _decode(self, index: int) -> Any:
        path = self._images.files[index]
        with contextlib.suppress(OSError, *self._codec.failures, *Pillow.failures):
            content = Path(path).read_bytes()
            if is_whole(content):
                return self._codec_for(format_of(content), path).decode(content, self._shape[0])
        raise CaseError(f"data: {path} is damaged or unreadable; replace or remove it")

    def _codec_for(self, kind: str | None, path: str) -> Codec:
        if kind in ("JPEG", "PNG", "BMP"):
            return self._codec
        if not importlib.util.find_spec("PIL"):
            raise CaseError(
                f"data: {path} is a {kind} image, which MXNet cannot decode; "
                "add requirements: [pillow], or convert it"
            )
        return Pillow()


class _Order:
    """A batch sampler whose batches are set before each pass."""

    batches: Iterable[list[int]] = ()

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.batches)


class Feeder:
    """Gives this process its part of each global batch.

    `make_loader` takes the samples and a batch sampler, and returns the engine's DataLoader.
    """

    def __init__(
        self,
        request: NetworkRequest,
        codec: Codec,
        make_loader: Callable[[Any, Any], Iterable[Any]],
    ) -> None:
        self._batch, self._own = request.samples_in_a_pass, request.own_rows
        self._images = find_images(Path(request.data))
        # A last, partial batch would be a second shape.
        self.steps_per_epoch = self._images.training // self._batch
        if not self.steps_per_epoch:
            count = self._images.training
            raise CaseError(f"data: {count} images do not fill one batch of {self._batch}")
        self.waited, self.notes = 0.0, self._images.notes
        self._order, self._random = _Order(), random.Random(0)
        self._loader = make_loader(
            _Samples(self._images, request.inputs[0].shape, codec), self._order
        )
        self._fetcher = ThreadPoolExecutor(1)
        self._pass: Iterator[Any] = iter(())
        self._next: Future[Any] | None = None
        self._cycling = False

    def check_labels(self, output_shapes: Iterable[tuple[int, ...]]) -> None:
        needed = max(self._images.labels) + 1
        for shape in output_shapes:
            if len(shape) != 2 or shape[1] < needed:
                given = "x".join(map(str, shape[1:])) or "one value"
                raise CaseError(f"the data has {needed} classes, and the model's output is {given}")

    def begin_cycling(self) -> None:
        """Shuffled training data without end."""
        passes = (self._shuffled(self.steps_per_epoch) for _ in itertools.count())
        endless = itertools.chain.from_iterable(passes)
        self._begin(itertools.takewhile(lambda _: self._cycling, endless))
        self._cycling = True

    def begin_epoch(self, steps: int) -> None:
        self._begin(self._shuffled(steps))

    def begin_validation(self, max_steps: int | None) -> int:
        """Returns the number of batches. The last is padded with samples that have no label."""
        indexes = list(range(self._images.training, len(self._images.labels)))
        batches = self._parts(indexes + [-1] * (-len(indexes) % self._batch))[:max_steps]
        self._begin(batches)
        return len(batches)

    def next(self, wait_for_devices: Callable[[], None]) -> tuple[Any, Any]:
        """Pixels and labels. The batch after them is fetched meanwhile."""
        # A pass starts on this thread, since a loader's workers end with the one that forks them.
        fetch, self._next = self._next, None
        if fetch is None or not fetch.done():
            # Waiting while the devices still have work costs nothing, so it is not counted.
            wait_for_devices()
        idle = time.monotonic()
        pixels, labels = fetch.result() if fetch else next(self._pass)
        self.waited += time.monotonic() - idle
        self._next = self._fetcher.submit(next, self._pass, None)
        return pixels, labels

    def _shuffled(self, steps: int) -> list[list[int]]:
        return self._parts(self._random.sample(range(self._images.training), steps * self._batch))

    def _parts(self, indexes: list[int]) -> list[list[int]]:
        starts = range(0, len(indexes), self._batch)
        return [indexes[start : start + self._batch][self._own] for start in starts]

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
