"""`memory_bandwidth`: a copy within one device's memory."""

from orchestrator.core.case import Case
from orchestrator.core.messages import MessageParams, MessageWorkload
from orchestrator.core.peaks import Card, peaks_of


class MemoryBandwidth(MessageWorkload[MessageParams]):
    Params = MessageParams
    about = "A copy within a device counts the bytes read and the bytes written."
    peak_is_a_limit = True

    def peak(self, params: MessageParams, case: Case, card: Card) -> float | None:
        peaks = peaks_of(card)
        return peaks.memory * (case.devices or 1) if peaks else None
