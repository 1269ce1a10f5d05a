"""`peer_transfer`: a copy between two GPUs of a node, for each pair of them."""

from orchestrator.core.case import Case
from orchestrator.core.messages import MessageParams, MessageWorkload
from orchestrator.core.peaks import Card, nvlink_peak


class PeerTransfer(MessageWorkload[MessageParams]):
    Params = MessageParams
    about = "A copy between two GPUs goes one way and then the other. Its figure is for one way."
    links = "gpus"
    can_sustain = False

    def skip_reason(self, params: MessageParams, case: Case, card: Card | None) -> str | None:
        return "a peer_transfer needs two GPUs" if case.device == "cpu" else None

    def needs_idle_node(self, card: Card) -> bool:
        return nvlink_peak(card) is None  # over PCIe, pairs share switches

    def peak(self, params: MessageParams, case: Case, card: Card) -> float | None:
        return nvlink_peak(card)
