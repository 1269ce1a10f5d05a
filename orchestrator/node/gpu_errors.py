"""Notices what goes wrong in a GPU during a trial: error counters that rise, and Xid events."""

from typing import Any

import pynvml

from orchestrator.node.nvml import ask
from orchestrator.records.hardware import Gpu

_MOST_EVENTS = 100


def _counters(handle: Any) -> dict[str, int | None]:
    def ecc(kind: int) -> Any:
        return ask("DeviceGetTotalEccErrors", handle, kind, pynvml.NVML_VOLATILE_ECC)

    rows = ask("DeviceGetRemappedRows", handle)
    return {
        "corrected ECC errors": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
        "uncorrected ECC errors": ecc(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
        "remapped rows": rows and rows[0] + rows[1],
        "failed row remappings": rows and rows[3],
        "PCIe replays": ask("DeviceGetPcieReplayCounter", handle),
    }


class ErrorWatch:
    def __init__(self, gpus: list[Gpu], known: dict[str, dict[str, int | None]]) -> None:
        """`known` has each GPU's counters as the last trial left them, so that none is missed."""
        self._known, self._watched = known, []
        for gpu in gpus:
            if (handle := ask("DeviceGetHandleByUUID", gpu.uuid)) is not None:
                if (events := ask("EventSetCreate")) is not None:
                    ask(
                        "DeviceRegisterEvents", handle, pynvml.nvmlEventTypeXidCriticalError, events
                    )
                self._watched.append(
                    (gpu, handle, known.get(gpu.uuid) or _counters(handle), events)
                )

    def finish(self) -> list[str]:
        found = []
        for gpu, handle, before, events in self._watched:
            self._known[gpu.uuid] = _counters(handle)
            for name, now in self._known[gpu.uuid].items():
                if (then := before[name]) is not None and now is not None and now > then:
                    found.append(f"GPU {gpu.index} had {now - then:,} new {name}")
            if events is not None:
                for _ in range(_MOST_EVENTS):
                    if not (event := ask("EventSetWait_v2 EventSetWait", events, 0)):
                        break
                    found.append(f"GPU {gpu.index} had Xid {event.eventData}")
                ask("EventSetFree", events)
        return list(dict.fromkeys(found))
