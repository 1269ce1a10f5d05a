"""The least that healthy hardware does. Each mark is a published figure, less a margin."""

from typing import NamedTuple

from orchestrator.core.peaks import Card, bare_name, has_pcie_to_host, pcie_peak, peaks_of


class Mark(NamedTuple):
    value: float
    # Its source and its margin.
    basis: str

    def times(self, devices: int | None) -> "Mark":
        return self._replace(value=self.value * (devices or 1))


class Wiring(NamedTuple):
    """What a node's GPUs should be joined by."""

    gpus: int
    adapters: int = 0
    # Of each adapter.
    gbps: float = 0


_SAME_CHIP = {"A100-SXM4-40GB": "A100-SXM4-80GB", "GH200 480GB": "H200", "GB200": "B200"}
# TFLOP/s in 16 bits and in FP8, with their source. They are of the best shape, and a large square
# at the power cap is about a fifth slower.
_PRODUCTS = {
    "A100-SXM4-80GB": (271, None, "stas00/ml-engineering"),
    "H100 80GB HBM3": (794, 1403, "stas00/ml-engineering"),
    "H200": (794, 1453, "stas00/ml-engineering"),
    "B200": (1745, 3432, "stas00/ml-engineering"),
    "L40S": (232, None, "milabench"),
}
# GB/s.
_COPIES = {"A100-SXM4-80GB": 1610, "H100 80GB HBM3": 2900, "H200": 4010}
_COPIES_SOURCE = "Azure/AI-benchmarking-guide"
# GB/s to the host, to a peer, and of a large all-reduce over 8 GPUs.
_LINKS = {
    "A100-SXM4-80GB": (21, 238, 228),
    "H100 80GB HBM3": (48, 335, 460),
    "H200": (48, 335, 431),
}
_LINKS_SOURCE = "Azure/azurehpc-health-checks"
# With fewer GPUs, a board may have no switch, and divides each GPU's links among the others.
SWITCHED_GPUS = 8
# What a step may cost whatever its size: a copy, and a collective inside a node and between nodes.
COPY_SECONDS, INSIDE_SECONDS, BETWEEN_SECONDS = 30e-6, 200e-6, 400e-6
# A smaller message times the host.
MIN_BYTES = 2**20


def _less(margin: float, figure: float, source: str) -> Mark:
    return Mark((1 - margin) * figure, f"{margin:.0%} below {figure:,.4g} from {source}")


def _chip(card: Card) -> str:
    return _SAME_CHIP.get(bare_name(card), bare_name(card))


def product_mark(card: Card, dtype: str, is_compared: bool) -> Mark | None:
    """A long load also compares each product, in its timed steps."""
    half, float8, source = _PRODUCTS.get(_chip(card), (None, None, ""))
    figure = {"float16": half, "bfloat16": half, "float8": float8}.get(dtype)
    return _less(0.38 if is_compared else 0.3, figure, source) if figure else None


def copy_mark(card: Card) -> Mark | None:
    if figure := _COPIES.get(bare_name(card)):
        return _less(0.15, figure, _COPIES_SOURCE)
    peaks = peaks_of(card)
    return peaks and _less(0.35, peaks.memory, "NVIDIA's peak")


def host_mark(card: Card) -> Mark | None:
    if not has_pcie_to_host(card):
        return _less(0.7, 450, "NVLink-C2C's peak")
    if not (peak := pcie_peak(card)):
        return None
    if figures := _LINKS.get(_chip(card)):
        return _less(0.1, figures[0], _LINKS_SOURCE)
    return _less(0.4, peak, "the PCIe link's peak")


def nvlink_mark(card: Card, ranks: int, wiring: Wiring, is_all_reduce: bool) -> Mark | None:
    """Of a large message."""
    peaks = peaks_of(card)
    # A V100 node has neither a switch nor a full mesh.
    if not (peaks and peaks.nvlink) or (card.compute_capability or (8, 0)) < (8, 0):
        return None
    if not (figures := _LINKS.get(_chip(card))):
        mark = _less(0.4, peaks.nvlink, "NVIDIA's peak")
    elif is_all_reduce and ranks >= SWITCHED_GPUS:
        mark = _less(0.15, figures[2], _LINKS_SOURCE)
    else:
        mark = _less(0.25, figures[1], _LINKS_SOURCE)
    share = 1 if wiring.gpus >= SWITCHED_GPUS else (ranks - 1) / max(1, wiring.gpus - 1)
    return mark._replace(value=share * mark.value)


def network_mark(card: Card, ranks: int, wiring: Wiring) -> Mark | None:
    """Of a large message. `ranks` are those on one node, and each uses one adapter at most."""
    if not wiring.gbps:
        return None
    line = min(ranks, wiring.adapters) * wiring.gbps / 8
    mark = _less(0.35, line, "the adapters' line rate")
    inside = nvlink_mark(card, ranks, wiring, is_all_reduce=False) if ranks > 1 else host_mark(card)
    return inside and min(mark, inside)


def at_size(mark: Mark | None, size: float, seconds: float) -> Mark | None:
    """`size` is the bytes that its figure counts, and `seconds` a step's fixed cost."""
    if not (mark and mark.value) or size < MIN_BYTES:
        return None
    value = size / (seconds + size / (mark.value * 1e9)) / 1e9
    return Mark(value, f"{mark.basis}, with {seconds * 1e6:.0f} µs for each step")
