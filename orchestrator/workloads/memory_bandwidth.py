"""`memory_bandwidth`: a copy within one device's memory."""

from orchestrator.core.case import Case
from orchestrator.core.messages import MessageParams, MessageWorkload
from orchestrator.core.pass_marks import COPY_SECONDS, Mark, Wiring, at_size, copy_mark
from orchestrator.core.peaks import Card, peaks_of


class MemoryBandwidth(MessageWorkload[MessageParams]):
    Params = MessageParams
    about = "A copy within a device counts the bytes read and the bytes written."
    peak_is_a_limit = has_marks = True

    def peak(self, params: MessageParams, case: Case, card: Card) -> float | None:
        peaks = peaks_of(card)
        return peaks.memory * (case.devices or 1) if peaks else None

    def pass_mark(
        self, params: MessageParams, case: Case, card: Card, wiring: Wiring
    ) -> Mark | None:
        mark = at_size(copy_mark(card), 2 * (params.message_size or 0), COPY_SECONDS)
        return mark and mark.times(case.devices)
