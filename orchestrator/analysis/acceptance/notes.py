"""What an acceptance found that is worth knowing, and fails nothing."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from orchestrator.analysis.peers import peer_groups, standard
from orchestrator.records.evidence import UnderLoad
from orchestrator.records.findings import Finding, distinct, finding, part
from orchestrator.records.result import Result
from orchestrator.records.run import Run
from orchestrator.spec.expect import Expect

HOTTER_CELSIUS = 15
NOISY_SPREAD = 0.05


def notes(
    run: Run, expect: Expect, results: list[Result], loads: dict[str, UnderLoad]
) -> Iterator[Finding]:
    yield from (note for note in run.repairs if note.severity == "note")
    for lag in (lag for result in results if result.sustained for lag in result.sustained.lagging):
        if lag.deficit > expect.margin:
            yield finding("lag_under_load", lag.part, deficit=lag.deficit)
    yield from _hot_cards(run, loads)
    usual_errors = ("gpu_corrected", "application_xid")
    yield from distinct(
        [f for result in results for f in result.findings if f.code in usual_errors]
    )
    for group in peer_groups([result for result in results if result.speed], run.kinds):
        logs = [math.log(result.speed.mean) for result in group if result.speed]
        spread = standard(logs, math.inf).seen
        if spread > NOISY_SPREAD and not group[0].workload.has_marks:
            yield finding("noisy_benchmark", entry=", ".join(group[0].entries), spread=spread)
    is_unsure = any(node.rdma_devices and not node.infiniband for node in run.nodes)
    used_sockets = any("NET/Socket" in r.conditions.get("transport", "") for r in results)
    if is_unsure and used_sockets and not expect.needs_rdma:
        yield finding("sockets_on_ethernet")
    has_few = any(0 < len(node.infiniband) < len(node.gpus) for node in run.nodes)
    if has_few and not expect.adapters:
        yield finding("few_adapters")


def _hot_cards(run: Run, loads: dict[str, UnderLoad]) -> Iterator[Finding]:
    by_name = defaultdict(list)
    for node in run.nodes:
        for gpu in node.gpus:
            if (load := loads.get(gpu.uuid)) and load.celsius:
                by_name[gpu.name].append((part(node.name, gpu.index), load.celsius))
    for cards in by_name.values():
        # Without the hottest, which is the one in question.
        usual = median(sorted(celsius for _, celsius in cards)[: -1 if cards[1:] else None])
        for card, celsius in cards:
            if celsius >= usual + HOTTER_CELSIUS:
                yield finding("hot_card", card, celsius=celsius, usual=usual)
