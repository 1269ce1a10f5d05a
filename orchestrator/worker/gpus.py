"""Asks the NVIDIA driver itself which GPUs this process has, and their clocks and heat."""

from __future__ import annotations

import ctypes
import uuid
from dataclasses import dataclass
from typing import Any, Callable

from .failures import NodeError
from .request import Request

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
# Each is a call to NVML, and which clock or sensor it asks for.
SM_CLOCK, TEMPERATURE = ("nvmlDeviceGetClockInfo", 1), ("nvmlDeviceGetTemperature", 0)


@dataclass(frozen=True)
class Card:
    uuid: str
    compute_capability: tuple[int, int]


def confirm(request: Request) -> list[Card]:
    """The GPUs of the trial. Raises unless they are exactly those that it was given."""
    cards = _visible()
    seen = [card.uuid for card in cards]
    if request.gpus and sorted(seen) != sorted(request.gpus):
        raise NodeError(
            f"the trial was given {', '.join(request.gpus)} but sees {', '.join(seen) or 'no GPU'}"
        )
    if len(cards) < request.device_count:
        raise NodeError(f"the case needs {request.device_count} GPUs and CUDA shows {len(cards)}")
    return cards[: request.device_count]


def _visible() -> list[Card]:
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise NodeError("the trial sees no NVIDIA driver: libcuda.so.1 is missing") from None

    def call(name: str, *arguments: object) -> None:
        code = getattr(cuda, name)(*arguments)
        if code:
            raise NodeError(f"the trial cannot use its GPUs: {name} gave CUDA error {code}")

    count, device, major, minor = (ctypes.c_int() for _ in range(4))
    call("cuInit", 0)
    call("cuDeviceGetCount", ctypes.byref(count))
    cards = []
    for index in range(count.value):
        raw = ctypes.create_string_buffer(16)
        call("cuDeviceGet", ctypes.byref(device), index)
        call("cuDeviceGetUuid", raw, device)
        call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
        call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
        cards.append(Card(f"GPU-{uuid.UUID(bytes=raw.raw)}", (major.value, minor.value)))
    return cards


def reader(cards: list[Card], sensor: tuple[str, int]) -> Callable[[], list[int]]:
    """Reads it on each card, in MHz or °C. A card that does not tell is left out."""
    nvml, handles = _handles([card.uuid for card in cards])

    def read() -> list[int]:
        ask, reading = getattr(nvml, sensor[0]), ctypes.c_uint()
        return [
            reading.value for handle in handles if not ask(handle, sensor[1], ctypes.byref(reading))
        ]

    return read if hasattr(nvml, sensor[0]) else list


def numbers(uuids: list[str]) -> list[int]:
    """As nvidia-smi has them, which is CUDA's `PCI_BUS_ID` order. Empty unless all are known."""
    nvml, handles = _handles(uuids)
    index = ctypes.c_uint()
    known = [
        index.value
        for handle in handles
        if not nvml.nvmlDeviceGetIndex(handle, ctypes.byref(index))
    ]
    return known if len(known) == len(uuids) else []


def _handles(uuids: list[str]) -> tuple[Any, list[ctypes.c_void_p]]:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None, []
    nvml.nvmlInit_v2()
    handles = []
    for name in uuids:
        handle = ctypes.c_void_p()
        if nvml.nvmlDeviceGetHandleByUUID(name.encode(), ctypes.byref(handle)) == 0:
            handles.append(handle)
    return nvml, handles
