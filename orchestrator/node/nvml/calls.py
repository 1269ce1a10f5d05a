"""Asks NVML in a way that survives what a card or a driver lacks."""

import ctypes
from collections.abc import Sequence
from typing import Any

import pynvml

LINKS = range(pynvml.NVML_NVLINK_MAX_LINKS)


def ask(names: str, *arguments: Any) -> Any:
    """The first answer from the calls named (newer names first), or None."""
    for name in names.split():
        try:
            return getattr(pynvml, f"nvml{name}")(*arguments)
        except (pynvml.NVMLError, AttributeError, UnicodeDecodeError):
            continue
    return None


def filled(name: str, handle: Any, structure: Any) -> Any:
    """For a call that fills a structure."""
    return None if ask(name, handle, ctypes.byref(structure)) is None else structure


def fields(handle: Any, ids: Sequence[int | tuple[int, int]]) -> list[Any]:
    """The values of those that the card has."""
    return [
        item.value for item in ask("DeviceGetFieldValues", handle, ids) or () if not item.nvmlReturn
    ]


def is_lost(lookup: str, key: int | str) -> bool:
    """Whether the GPU has fallen off the bus. Its handle may still be found then."""
    try:
        pynvml.nvmlDeviceGetPowerUsage(getattr(pynvml, f"nvml{lookup}")(key))
    except pynvml.NVMLError as error:
        return isinstance(error, pynvml.NVMLError_GpuIsLost)
    return False


def is_denied(index: int) -> bool:
    """Whether the GPU is another job's. Some drivers count those too."""
    try:
        pynvml.nvmlDeviceGetHandleByIndex(index)
    except pynvml.NVMLError as error:
        return isinstance(error, pynvml.NVMLError_NoPermission)
    return False


def memory(handle: Any) -> Any:
    """As nvidia-smi has it. The first version counts the driver's reserve as used."""
    name = "DeviceGetMemoryInfo"
    return ask(name, handle, pynvml.nvmlMemory_v2) or ask(name, handle)
