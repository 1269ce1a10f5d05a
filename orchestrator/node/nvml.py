"""The GPUs of this machine, through NVML. Any of its fields may be missing."""

from pathlib import Path
from typing import Any

import pynvml

from orchestrator.records.hardware import Gpu

_MOST_CPUS = 2048
_NVIDIA = "0x10de"


def ask(names: str, *arguments: Any) -> Any:
    """The first answer from the calls named (newer names first), or None."""
    for name in names.split():
        try:
            return getattr(pynvml, f"nvml{name}")(*arguments)
        except (pynvml.NVMLError, AttributeError):
            continue
    return None


def inventory(visible: str | None) -> tuple[str | None, list[Gpu], str | None]:
    """The driver's version, the GPUs that `CUDA_VISIBLE_DEVICES` leaves, and what went wrong."""
    if visible is not None and visible.strip() in ("", "-1"):
        return None, [], None
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        unloaded = isinstance(error, pynvml.NVMLError_DriverNotLoaded)
        if isinstance(error, pynvml.NVMLError_LibraryNotFound) or (unloaded and not _has_card()):
            return None, [], None
        return None, [], f"the NVIDIA driver does not answer ({error}); see what nvidia-smi says"
    found = [_describe(index) for index in range(count)]
    problems = [
        f"GPU {n} does not answer; see nvidia-smi" for n, one in enumerate(found) if not one
    ]
    gpus = [gpu for gpu in found if gpu]
    if visible is not None:
        names = [name.strip() for name in visible.split(",")]
        gpus = [gpu for gpu in gpus if any(_is_named(gpu, name) for name in names)]
    # A worker would get one slice, and its figure would pass for the whole card's.
    sliced = [gpu for gpu in gpus if _is_sliced(gpu)]
    if sliced or "MIG-" in (visible or ""):
        problems.append("GPUs in MIG mode are left out; turn MIG off to measure them")
    whole = [gpu for gpu in gpus if gpu not in sliced]
    return ask("SystemGetDriverVersion"), whole, ". ".join(problems) or None


def _has_card() -> bool:
    """The driver's libraries alone, as in a cloud's stock image, are no sign of a fault."""
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(path.read_text().strip() == _NVIDIA for path in vendors)


def _is_sliced(gpu: Gpu) -> bool:
    mode = ask("DeviceGetMigMode", ask("DeviceGetHandleByIndex", gpu.index))
    return bool(mode and mode[0])


def _is_named(gpu: Gpu, name: str) -> bool:
    """Numbers are read in PCI order, as nvidia-smi shows them."""
    return name == str(gpu.index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))


def _defects(handle: Any) -> list[str]:
    *_, pending, failed = ask("DeviceGetRemappedRows", handle) or (0, 0)
    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    signs = {
        "has a row remapping that failed": failed,
        "has a row remapping pending, and needs a reset": pending,
        "has had uncorrected ECC errors since its driver was loaded": ask(
            "DeviceGetTotalEccErrors", handle, uncorrected, pynvml.NVML_VOLATILE_ECC
        ),
    }
    return [text for text, present in signs.items() if present]


def _describe(index: int) -> Gpu | None:
    handle = ask("DeviceGetHandleByIndex", index)
    uuid = None if handle is None else ask("DeviceGetUUID", handle)
    if uuid is None:
        return None
    memory, power = ask("DeviceGetMemoryInfo", handle), ask("DeviceGetEnforcedPowerLimit", handle)
    pci = ask("DeviceGetPciInfo", handle)
    links = [
        ask("DeviceGetNvLinkState", handle, link) for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
    ]
    words = ask("DeviceGetCpuAffinity", handle, _MOST_CPUS // 64)
    near = words and [cpu for cpu in range(_MOST_CPUS) if words[cpu // 64] >> cpu % 64 & 1]
    return Gpu(
        index=index,
        uuid=uuid,
        name=ask("DeviceGetName", handle) or "unnamed NVIDIA GPU",
        serial=ask("DeviceGetSerial", handle),
        memory_mib=memory.total // 2**20 if memory else None,
        compute_capability=ask("DeviceGetCudaComputeCapability", handle),
        power_limit_w=power / 1000 if power else None,
        # An idle link drops to a lower generation, but keeps its width.
        pcie_generation=ask("DeviceGetMaxPcieLinkGeneration", handle),
        pcie_width=ask("DeviceGetCurrPcieLinkWidth", handle),
        pcie_bus_id=pci.busId if pci else None,
        nvlinks=None if set(links) == {None} else sum(map(bool, links)),
        defects=_defects(handle),
        near_cpus=near or None,
    )
