"""The verdict. Whatever cannot be confirmed does not pass."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from orchestrator.analysis.acceptance.causes import Causes, without_echoes
from orchestrator.analysis.acceptance.faults import Faults, unplaced
from orchestrator.analysis.acceptance.figures import Figures
from orchestrator.analysis.acceptance.inventory import inventory_findings
from orchestrator.analysis.acceptance.notes import notes
from orchestrator.analysis.acceptance.symptoms import Symptom
from orchestrator.records.acceptance import Acceptance, Fault, Straggler
from orchestrator.records.evidence import UnderLoad
from orchestrator.records.findings import Finding, finding, part
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Result
from orchestrator.records.run import FINISHED, Run
from orchestrator.spec.expect import Expect


def accept(
    run: Run, expect: Expect, results: list[Result], slow: list[Straggler], folder: str
) -> Acceptance:
    loads: dict[str, UnderLoad] = {}
    for uuid, load in (item for r in results for e in r.evidence for item in e.loads):
        loads[uuid] = load.joined(loads.get(uuid))
    lacking = [result for result in results if result.missing_trials]
    is_unfinished = run.ending not in (*FINISHED, "incomplete") or any(
        result.id not in run.stranded for result in lacking
    )
    faults = _faults(run, expect, results, slow, loads, is_unfinished)
    at_fault = {item for fault in faults for item in fault.parts}

    doubts = []
    if is_unfinished:
        budget = " --budget 1h" if run.out_of_budget else ""
        doubts.append(finding("run_unfinished", arguments=shlex.quote(folder) + budget))
    unverified, unbounded = _without_limits(results)
    if unverified and not is_unfinished:
        doubts.append(finding("no_mark", entries=", ".join(unverified)))
    said = [note for note in notes(run, expect, results, loads) if note.part not in at_fault]
    if unbounded := [name for name in unbounded if name not in unverified]:
        said.append(finding("no_limit", entries=", ".join(unbounded)))
    return Acceptance(
        faults=faults,
        doubts=doubts,
        notes=said,
        devices=_passing(run, faults, lacking),
        absent=_absent(run, expect),
    )


def _faults(
    run: Run,
    expect: Expect,
    results: list[Result],
    slow: list[Straggler],
    loads: dict[str, UnderLoad],
    is_unfinished: bool,
) -> list[Fault]:
    certain = list(map(Symptom, inventory_findings(run.nodes, expect, loads)))
    certain += [Symptom(found) for found in run.repairs if found.severity == "fault"]
    measured = list(Figures(run, expect, results).symptoms(slow))
    if certain:  # a case on links is skipped where a partner is missing, or is another model
        skipped = {r.id for r in results if r.status == "skipped" and r.workload.links}
        measured = [item for item in measured if item.part or item.finding.result not in skipped]
    quarantines = [finding("node_quarantined", part(k), reason=v) for k, v in run.set_aside.items()]
    certain += without_echoes(list(map(Symptom, quarantines)), measured)
    if not is_unfinished and all(item.part for item in measured):
        measured += map(Symptom, _untested(run, results))
    by_part = Causes(run.nodes, results).by_part(
        [item for item in certain if item.part], [item for item in measured if item.part]
    )
    places = {result.id: result.hardware for result in results if result.hardware}
    rest = [item for item in [*certain, *measured] if not item.part]
    return [*unplaced(rest, places), *Faults(run.nodes, by_part)]


def _untested(run: Run, results: list[Result]) -> Iterator[Finding]:
    """`each_kind` takes a sample of the devices, and a sample accepts nothing."""
    used = {name for result in results for name in result.devices_used}
    for node in run.nodes:
        if node.name not in run.set_aside:
            idle = [part(node.name, gpu.index) for gpu in node.gpus if gpu.uuid not in used]
            yield from (finding("untested", card) for card in idle)
            if not (node.gpus or node.name in used):
                yield finding("untested", part(node.name))


def _without_limits(results: list[Result]) -> tuple[list[str], list[str]]:
    """The entries that leave a device's speed unverified, and all that have no limit.

    A benchmark of the hardware needs a limit of its own, at any one size. Other work needs only
    that something on its devices has one.
    """

    def subject(result: Result) -> tuple[str, bool] | None:
        return (result.case.mode, result.case.nodes == 1) if result.workload.has_marks else None

    bounded: dict[tuple[str, bool] | None, set[str]] = defaultdict(set)
    for result in results:
        if result.limit:
            bounded[subject(result)] |= result.devices_used
            bounded[None] |= set() if result.workload.links else result.devices_used
    unbounded = [result for result in results if result.speed and not result.limit]
    unverified = [
        result for result in unbounded if not result.devices_used <= bounded[subject(result)]
    ]
    return _entries(unverified), _entries(unbounded)


def _entries(results: list[Result]) -> list[str]:
    return list(dict.fromkeys(name for result in results for name in result.entries))


def _passing(run: Run, faults: list[Fault], lacking: list[Result]) -> dict[str, bool]:
    """By each device: whether it has no fault, and lacks no trial of its own."""
    places = [(item.nodes, item.gpus) for fault in faults for item in fault.parts]
    places += [
        (tuple(nodes_in(r.node)), tuple(r.gpus or ())) for r in lacking if not nodes_in(r.node)[1:]
    ]
    failing: dict[str, set[int | None]] = defaultdict(set)
    for nodes, gpus in places:
        for name in nodes:
            failing[name].update(gpus or [None])
    # A result for a whole kind, or a case that ran nowhere, leaves no device confirmed.
    none_pass = "" in failing or any(not fault.parts and fault.result for fault in faults)
    passing = {}
    for node in run.nodes:
        indexes: list[int | None] = [*(gpu.index for gpu in node.gpus)] or [None]
        for device, index in zip(node.devices, indexes, strict=True):
            passing[device] = not none_pass and failing[node.name].isdisjoint({index, None})
    return passing


def _absent(run: Run, expect: Expect) -> int:
    """The GPUs of the order that were not found."""
    ordered = max(expect.node_count or 0, len(run.nodes)) * (expect.gpus_per_node or 0)
    return max(0, ordered - sum(len(node.gpus) for node in run.nodes))
