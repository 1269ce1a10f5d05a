"""This machine's GPUs."""

from pathlib import Path

import pynvml

from orchestrator.node.fabric import NO_FABRIC_MANAGER
from orchestrator.node.nvml.calls import LINKS, ask, is_denied, is_lost, memory
from orchestrator.node.nvml.defects import defects, lacks_fabric
from orchestrator.records.hardware import Gpu

_MAX_CPUS = 2048
_NVIDIA = "0x10de"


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
    # CUDA numbers from 0 those that a control group leaves us, as under Slurm.
    ours = [index for index in range(count) if not is_denied(index)]
    names = None if visible is None else [name.strip() for name in visible.split(",")]
    described = {index: _describe(index) for index in ours}
    problems = [_why_silent(index) for index, gpu in described.items() if not gpu]
    gpus = [
        gpu
        for number, gpu in enumerate(described.values())
        if gpu and (names is None or any(_is_named(gpu, number, name) for name in names))
    ]
    # A worker would get one slice, and its figure would pass for the whole card's.
    sliced = [gpu for gpu in gpus if _is_sliced(gpu)]
    if sliced or "MIG-" in (visible or ""):
        problems.append("GPUs in MIG mode are left out; turn MIG off to measure them")
    if any(lacks_fabric(ask("DeviceGetHandleByIndex", gpu.index)) for gpu in gpus):
        problems.append(NO_FABRIC_MANAGER)
    whole = [gpu for gpu in gpus if gpu not in sliced]
    return ask("SystemGetDriverVersion"), whole, ". ".join(problems) or None


def _why_silent(index: int) -> str:
    what = (
        "has fallen off the bus" if is_lost("DeviceGetHandleByIndex", index) else "does not answer"
    )
    return f"GPU {index} {what}; see nvidia-smi"


def _has_card() -> bool:
    """The driver's libraries alone, as in a cloud's stock image, are no sign of a fault."""
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(path.read_text().strip() == _NVIDIA for path in vendors)


def _is_sliced(gpu: Gpu) -> bool:
    mode = ask("DeviceGetMigMode", ask("DeviceGetHandleByIndex", gpu.index))
    return bool(mode and mode[0])


def _is_named(gpu: Gpu, number: int, name: str) -> bool:
    """Numbers are read in PCI order, as nvidia-smi shows them."""
    return name == str(number) or (name.startswith("GPU-") and gpu.uuid.startswith(name))


def _describe(index: int) -> Gpu | None:
    handle = ask("DeviceGetHandleByIndex", index)
    uuid = None if handle is None else ask("DeviceGetUUID", handle)
    if uuid is None or is_lost("DeviceGetHandleByIndex", index):
        return None
    sizes, power = memory(handle), ask("DeviceGetEnforcedPowerLimit", handle)
    pci = ask("DeviceGetPciInfo", handle)
    links = [ask("DeviceGetNvLinkState", handle, link) for link in LINKS]
    words = ask("DeviceGetCpuAffinity", handle, _MAX_CPUS // 64)
    near = words and [cpu for cpu in range(_MAX_CPUS) if words[cpu // 64] >> cpu % 64 & 1]
    return Gpu(
        index=index,
        uuid=uuid,
        name=ask("DeviceGetName", handle) or "unnamed NVIDIA GPU",
        serial=ask("DeviceGetSerial", handle),
        memory_mib=sizes.total // 2**20 if sizes else None,
        compute_capability=ask("DeviceGetCudaComputeCapability", handle),
        power_limit_w=power / 1000 if power else None,
        # An idle link may be slower and narrower. A trial's telemetry has it under load.
        pcie_generation=ask("DeviceGetMaxPcieLinkGeneration", handle),
        pcie_width=ask("DeviceGetCurrPcieLinkWidth", handle),
        pcie_bus_id=pci.busId if pci else None,
        nvlinks=None if set(links) == {None} else sum(map(bool, links)),
        defects=defects(handle),
        near_cpus=near or None,
    )
