"""Samples a trial's GPUs from outside the worker, and keeps what fell in its timed windows."""

import threading
import time
from statistics import fmean
from types import TracebackType
from typing import Any, NamedTuple

import pynvml

from orchestrator.node.nvml import ask
from orchestrator.records.trial import Telemetry, Timing

PERIOD_SECONDS = 0.1
# The energy counter moves in steps, and the power reading is an average over a second.
SHORTEST_ENERGY_SPAN, POWER_LAG = 0.5, 1.0
# More than the driver's own and a desktop's.
OCCUPIED_MIB = 1536
THROTTLES = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "thermal": 0x20 | 0x40,
    "power brake": 0x80,
}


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


def _sample(handle: Any) -> Sample:
    now, energy = time.monotonic(), ask("DeviceGetTotalEnergyConsumption", handle)
    use, memory = ask("DeviceGetUtilizationRates", handle), ask("DeviceGetMemoryInfo", handle)
    processes = ask("DeviceGetComputeRunningProcesses DeviceGetComputeRunningProcesses_v2", handle)
    return Sample(
        now,
        energy,
        ask("DeviceGetPowerUsage", handle),
        ask("DeviceGetClockInfo", handle, pynvml.NVML_CLOCK_SM),
        ask("DeviceGetTemperatureV DeviceGetTemperature", handle, pynvml.NVML_TEMPERATURE_GPU),
        use.gpu if use else None,
        memory.used // 2**20 if memory else None,
        ask("DeviceGetCurrentClocksEventReasons DeviceGetCurrentClocksThrottleReasons", handle),
        # Counted, because their ids may belong to another namespace.
        None if processes is None else len(processes),
    )


class Sampler:
    def __init__(self, uuids: tuple[str, ...]) -> None:
        handles = {uuid: ask("DeviceGetHandleByUUID", uuid) for uuid in uuids}
        self._handles = {uuid: handle for uuid, handle in handles.items() if handle is not None}
        self._samples: dict[str, list[Sample]] = {uuid: [] for uuid in uuids}
        before = list(map(_sample, self._handles.values()))
        self.was_occupied = any(
            one.processes and (one.memory_mib or 0) > OCCUPIED_MIB for one in before
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> "Sampler":
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        self._stop.set()
        self._thread.join(5)  # NVML can hang on a GPU that has failed

    def _run(self) -> None:
        while self._handles and not self._stop.wait(PERIOD_SECONDS):
            for uuid, handle in self._handles.items():
                self._samples[uuid].append(_sample(handle))

    def over(self, timing: Timing) -> list[Telemetry]:
        found = []
        for uuid, samples in self._samples.items():
            parts = [summarise(uuid, samples, [one]) for one in timing.windows if timing.stretches]
            timeline = [(part.clock_mhz, part.temperature_c) for part in parts]
            whole = summarise(uuid, samples, timing.windows)
            found.append(whole.model_copy(update={"timeline": timeline}))
        return found


def summarise(uuid: str, samples: list[Sample], windows: list[tuple[float, float]]) -> Telemetry:
    spans = [[one for one in samples if start <= one.time <= end] for start, end in windows]

    def seen(field: str) -> list[int]:
        return [
            value for span in spans for one in span if (value := getattr(one, field)) is not None
        ]

    reasons = seen("throttles")
    shares = {name: [bool(bits & mask) for bits in reasons] for name, mask in THROTTLES.items()}
    return Telemetry(
        uuid=uuid,
        power_w=_power(spans),
        clock_mhz=fmean(clocks) if (clocks := seen("clock_mhz")) else None,
        temperature_c=max(seen("temperature_c"), default=None),
        utilisation=fmean(use) / 100 if (use := seen("utilisation")) else None,
        memory_mib=max(seen("memory_mib"), default=None),
        throttled={name: fmean(on) for name, on in shares.items() if any(on)} if reasons else None,
        processes=max(seen("processes"), default=None),
    )


def _power(spans: list[list[Sample]]) -> float | None:
    millijoules = seconds = 0.0
    for span in spans:
        if counted := [(one.time, one.energy_mj) for one in span if one.energy_mj is not None]:
            seconds += counted[-1][0] - counted[0][0]
            millijoules += counted[-1][1] - counted[0][1]
    if seconds >= SHORTEST_ENERGY_SPAN and millijoules > 0:
        return millijoules / seconds / 1000
    readings = [
        one.power_mw
        for span in spans
        for one in span
        if one.power_mw and one.time - span[0].time >= POWER_LAG
    ]
    return fmean(readings) / 1000 if readings else None
