"""Every call to NVML, for the GPUs of this machine. Any of its fields may be missing."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import pynvml

from orchestrator.records.hardware import Gpu

_MAX_CPUS = 2048
_MAX_EVENTS = 100
# The bits of a sample's `throttles`, by cause.
THROTTLES = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "thermal": 0x20 | 0x40,
    "power brake": 0x80,
}
_NVIDIA = "0x10de"


def _ask(names: str, *arguments: Any) -> Any:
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
    described = [_describe(index) for index in range(count)]
    problems = [
        f"GPU {n} does not answer; see nvidia-smi" for n, gpu in enumerate(described) if not gpu
    ]
    gpus = [gpu for gpu in described if gpu]
    if visible is not None:
        names = [name.strip() for name in visible.split(",")]
        gpus = [gpu for gpu in gpus if any(_is_named(gpu, name) for name in names)]
    # A worker would get one slice, and its figure would pass for the whole card's.
    sliced = [gpu for gpu in gpus if _is_sliced(gpu)]
    if sliced or "MIG-" in (visible or ""):
        problems.append("GPUs in MIG mode are left out; turn MIG off to measure them")
    whole = [gpu for gpu in gpus if gpu not in sliced]
    return _ask("SystemGetDriverVersion"), whole, ". ".join(problems) or None


def _has_card() -> bool:
    """The driver's libraries alone, as in a cloud's stock image, are no sign of a fault."""
    vendors = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(path.read_text().strip() == _NVIDIA for path in vendors)


def _is_sliced(gpu: Gpu) -> bool:
    mode = _ask("DeviceGetMigMode", _ask("DeviceGetHandleByIndex", gpu.index))
    return bool(mode and mode[0])


def _is_named(gpu: Gpu, name: str) -> bool:
    """Numbers are read in PCI order, as nvidia-smi shows them."""
    return name == str(gpu.index) or (name.startswith("GPU-") and gpu.uuid.startswith(name))


def _defects(handle: Any) -> list[str]:
    *_, pending, failed = _ask("DeviceGetRemappedRows", handle) or (0, 0)
    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    signs = {
        "has a row remapping that failed": failed,
        "has a row remapping pending, and needs a reset": pending,
        "has had uncorrected ECC errors since its driver was loaded": _ask(
            "DeviceGetTotalEccErrors", handle, uncorrected, pynvml.NVML_VOLATILE_ECC
        ),
    }
    return [text for text, present in signs.items() if present]


def _describe(index: int) -> Gpu | None:
    handle = _ask("DeviceGetHandleByIndex", index)
    uuid = None if handle is None else _ask("DeviceGetUUID", handle)
    if uuid is None:
        return None
    memory, power = _ask("DeviceGetMemoryInfo", handle), _ask("DeviceGetEnforcedPowerLimit", handle)
    pci = _ask("DeviceGetPciInfo", handle)
    links = [
        _ask("DeviceGetNvLinkState", handle, link) for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
    ]
    words = _ask("DeviceGetCpuAffinity", handle, _MAX_CPUS // 64)
    near = words and [cpu for cpu in range(_MAX_CPUS) if words[cpu // 64] >> cpu % 64 & 1]
    return Gpu(
        index=index,
        uuid=uuid,
        name=_ask("DeviceGetName", handle) or "unnamed NVIDIA GPU",
        serial=_ask("DeviceGetSerial", handle),
        memory_mib=memory.total // 2**20 if memory else None,
        compute_capability=_ask("DeviceGetCudaComputeCapability", handle),
        power_limit_w=power / 1000 if power else None,
        # An idle link drops to a lower generation, but keeps its width.
        pcie_generation=_ask("DeviceGetMaxPcieLinkGeneration", handle),
        pcie_width=_ask("DeviceGetCurrPcieLinkWidth", handle),
        pcie_bus_id=pci.busId if pci else None,
        nvlinks=None if set(links) == {None} else sum(map(bool, links)),
        defects=_defects(handle),
        near_cpus=near or None,
    )


class Sample(NamedTuple):
    time: float
    energy_mj: int | None
    power_mw: int | None
    clock_mhz: int | None
    temperature_c: int | None
    utilisation: int | None
    memory_mib: int | None
    throttles: int | None
    processes: int | None


class Device:
    """One GPU, to be watched while a trial runs."""

    def __init__(self, handle: Any) -> None:
        self._handle, self._events = handle, None

    def sample(self) -> Sample:
        handle = self._handle
        now, energy = time.monotonic(), _ask("DeviceGetTotalEnergyConsumption", handle)
        use, memory = _ask("DeviceGetUtilizationRates", handle), _ask("DeviceGetMemoryInfo", handle)
        users = _ask("DeviceGetComputeRunningProcesses DeviceGetComputeRunningProcesses_v2", handle)
        return Sample(
            now,
            energy,
            _ask("DeviceGetPowerUsage", handle),
            _ask("DeviceGetClockInfo", handle, pynvml.NVML_CLOCK_SM),
            _ask("DeviceGetTemperatureV DeviceGetTemperature", handle, pynvml.NVML_TEMPERATURE_GPU),
            use.gpu if use else None,
            memory.used // 2**20 if memory else None,
            _ask(
                "DeviceGetCurrentClocksEventReasons DeviceGetCurrentClocksThrottleReasons", handle
            ),
            # Counted, because their ids may belong to another namespace.
            None if users is None else len(users),
        )

    def error_counters(self) -> dict[str, int | None]:
        def ecc(kind: int) -> Any:
            return _ask("DeviceGetTotalEccErrors", self._handle, kind, pynvml.NVML_VOLATILE_ECC)

        rows = _ask("DeviceGetRemappedRows", self._handle)
        return {
            "corrected ECC errors": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            "uncorrected ECC errors": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            "remapped rows": rows and rows[0] + rows[1],
            "failed row remappings": rows and rows[3],
            "PCIe replays": _ask("DeviceGetPcieReplayCounter", self._handle),
        }

    def listen_for_xids(self) -> None:
        if (events := _ask("EventSetCreate")) is not None:
            _ask("DeviceRegisterEvents", self._handle, pynvml.nvmlEventTypeXidCriticalError, events)
        self._events = events

    def xids(self) -> list[int]:
        """Those since `listen_for_xids`. It ends the listening."""
        events, self._events, xids = self._events, None, list[int]()
        if events is not None:
            while len(xids) < _MAX_EVENTS and (
                e := _ask("EventSetWait_v2 EventSetWait", events, 0)
            ):
                xids.append(e.eventData)
            _ask("EventSetFree", events)
        return xids


def device(uuid: str) -> Device | None:
    handle = _ask("DeviceGetHandleByUUID", uuid)
    return None if handle is None else Device(handle)
