"""The symptoms in a run's results, each on the hardware that its result ran on."""

from collections.abc import Iterator
from statistics import fmean, median_high

from orchestrator.analysis.acceptance.symptoms import Symptom
from orchestrator.core.peaks import nvlinks_of
from orchestrator.records.acceptance import Straggler
from orchestrator.records.findings import Finding, Part, finding, part
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Result, part_of
from orchestrator.records.run import Run
from orchestrator.spec.expect import Expect

# How many margins one card of a pooled result may be below the others.
UNEVEN_MARGINS = 3


class Figures:
    def __init__(self, run: Run, expect: Expect, results: list[Result]) -> None:
        self._run, self._expect = run, expect
        self._results = {result.id: result for result in results}
        self._nodes = {node.name: node for node in run.nodes}
        self._cards = {
            gpu.uuid: part(node.name, gpu.index) for node in run.nodes for gpu in node.gpus
        }

    def symptoms(self, slow: list[Straggler]) -> Iterator[Symptom]:
        for straggler in slow:
            if straggler.is_named:
                shown = [self._results[name] for name in straggler.results]
                entries = tuple(dict.fromkeys(name for one in shown for name in one.entries))
                symptom = Symptom(
                    straggler.as_fault(), entries, straggler.deficit, shown[0].disturbed
                )
                yield from _on_slow_cards(symptom, shown[0])
        for result in self._results.values():
            whole = part_of(result)
            for found, shortfall in self._of_result(result):
                # A failed attempt names only nodes.
                is_whole = not found.part or (whole and found.part == Part(nodes=whole.nodes))
                update = {"result": result.id, "part": whole if is_whole else found.part}
                symptom = Symptom(
                    found.model_copy(update=update),
                    tuple(result.entries),
                    shortfall,
                    result.disturbed and bool(shortfall),
                )
                yield from _on_slow_cards(symptom, result)

    def _of_result(self, result: Result) -> Iterator[tuple[Finding, float | None]]:
        yield from ((found, None) for found in result.findings if found.severity == "fault")
        if result.missing_trials and result.id in self._run.stranded:
            if self._run.set_aside.keys().isdisjoint(nodes_in(result.node)):
                yield finding("trials_missing", count=result.missing_trials), None
        elif not (result.speed or result.missing_trials or self._is_not_ordered(result)):
            status = result.status.replace("_", " ")
            yield finding("no_figure", status=status, reason=result.reason), None
        if not (result.figure and result.speed):
            return
        if result.reference_parameters not in (None, result.parameters):
            ours, theirs = result.parameters or 0, result.reference_parameters
            yield finding("other_network", expected=theirs, parameters=ours), None
        least = result.metric.speed(result.limit) if result.limit else 0
        if result.speed.mean < least:
            code = "below_limit" if result.metric.higher_is_better else "above_limit"
            code, gap = "below_mark" if result.mark else code, 1 - result.speed.mean / least
            mean, unit = result.figure.mean, result.figure.unit
            yield finding(code, gap=gap, value=mean, unit=unit, limit=result.limit), gap
        elif len(result.trial_speeds) > 1:
            yield from self._slow_in_pool(result, least)
        if result.sustained and result.sustained.is_fading:
            yield finding("degradation", loss=-result.sustained.worst), -result.sustained.worst
        yield from ((found, None) for found in self._transports(result))

    def _is_not_ordered(self, result: Result) -> bool:
        """Whether it is skipped for links that the order does not have."""
        ordered = self._expect.gpus_per_node if result.case.nodes == 1 else self._expect.node_count
        return bool(result.status == "skipped" and result.workload.links and ordered == 1)

    def _slow_in_pool(self, result: Result, least: float) -> Iterator[tuple[Finding, float]]:
        means = {name: fmean(speeds) for name, speeds in result.trial_speeds.items()}
        usual = median_high(means.values())
        for target, mean in means.items():
            if mean < max((1 - UNEVEN_MARGINS * self._expect.margin) * usual, least):
                gap = 1 - mean / max(usual, least)
                yield finding("slow_in_pool", self._cards.get(target), target=target, gap=gap), gap

    def _transports(self, result: Result) -> Iterator[Finding]:
        used = result.conditions.get("transport", "").split(", ")
        names = nodes_in(result.node) if result.node else self._nodes
        nodes = [self._nodes[name] for name in names if name in self._nodes]
        has_fabric = any(self._expect.needs_rdma or node.infiniband for node in nodes)
        if "NET/Socket" in used and has_fabric:
            yield finding("sockets_not_rdma")
        # A PCIe card may be too far from its adapter. Runs with no ports did not record GPUDirect.
        elif "NET/IB" in used and any(n.ports and any(map(nvlinks_of, n.gpus)) for n in nodes):
            yield finding("no_gpudirect")


def _on_slow_cards(symptom: Symptom, result: Result) -> Iterator[Symptom]:
    """Under long load, a node goes at the pace of its slowest card."""
    lagging = result.sustained.lagging if result.sustained else []
    shortfall = symptom.shortfall
    cards = [card for card in lagging if shortfall and card.deficit >= shortfall / 2]
    for card in cards:
        if symptom.code == "degradation":
            yield symptom.on(card.part)
        else:  # the figure is its whole node's
            found = finding("lags_under_load", card.part, result.id, deficit=card.deficit)
            yield Symptom(found, symptom.entries, card.deficit)
    if not cards:
        yield symptom
