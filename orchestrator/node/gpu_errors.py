"""Notices what goes wrong in a GPU during a trial: error counters that rise, and Xid events."""

from orchestrator.node import nvml
from orchestrator.records.findings import Finding, distinct, finding, part
from orchestrator.records.hardware import Gpu


class ErrorWatch:
    def __init__(self, node: str, gpus: list[Gpu], known: dict[str, dict[str, int | None]]) -> None:
        """`known` has each GPU's counters as the last trial left them, so that none is missed."""
        self._node, self._known, self._watched = node, known, []
        for gpu in gpus:
            if device := nvml.device(gpu.uuid):
                device.listen_for_xids()
                self._watched.append((gpu, device, known.get(gpu.uuid) or device.error_counters()))

    def finish(self) -> list[Finding]:
        errors = []
        for gpu, device, before in self._watched:
            card = part(self._node, gpu.index)
            self._known[gpu.uuid] = device.error_counters()
            for name, now in self._known[gpu.uuid].items():
                if (then := before[name]) is not None and now is not None and now > then:
                    errors.append(finding("gpu_counter_rose", card, count=now - then, counter=name))
            errors += [finding("xid", card, xid=xid) for xid in device.xids()]
        return distinct(errors)
