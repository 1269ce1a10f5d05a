"""The GPUs of this machine, through NVML. Any of its fields may be missing."""

from typing import Any

import pynvml

from orchestrator.records.hardware import Gpu

_MOST_CPUS = 2048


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
    except (pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded):
        return None, [], None
    except pynvml.NVMLError as error:
        return None, [], f"the NVIDIA driver does not answer ({error}); see what nvidia-smi says"
    found = [_describe(index) for index in range(count)]
    silent = [str(index) for index, gpu in enumerate(found) if gpu is None]
    problem = (
        f"GPU {', '.join(silent)} does not answer; see what nvidia-smi says" if silent else None
    )
    gpus = [gpu for gpu in found if gpu]
    if visible is not None:
        names = [name.strip() for name in visible.split(",")]
        gpus = [gpu for gpu in gpus if any(_is_named(gpu, name) for name in names)]
    return ask("SystemGetDriverVersion"), gpus, problem


def _is_named(gpu: Gpu, name: str) -> bool:
    """Numbers are read in PCI order, as nvidia-smi shows them."""
    return name == str(gpu.index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))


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
        memory_mib=memory.total // 2**20 if memory else None,
        compute_capability=ask("DeviceGetCudaComputeCapability", handle),
        power_limit_w=power / 1000 if power else None,
        # An idle link drops to a lower generation, but keeps its width.
        pcie_generation=ask("DeviceGetMaxPcieLinkGeneration", handle),
        pcie_width=ask("DeviceGetCurrPcieLinkWidth", handle),
        pcie_bus_id=pci.busId if pci else None,
        nvlinks=None if set(links) == {None} else sum(map(bool, links)),
        near_cpus=near or None,
    )
