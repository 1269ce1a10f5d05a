"""Holds a run against its job's `expect`. Whatever cannot be confirmed fails."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import Any

from orchestrator.analysis.outliers import peer_groups, where
from orchestrator.core.cards import MEMORY_SHOWN, is_called
from orchestrator.records.acceptance import Acceptance, Straggler
from orchestrator.records.findings import Finding, finding, part
from orchestrator.records.hardware import Gpu, Node, nodes_in
from orchestrator.records.kinds import traits_of
from orchestrator.records.result import Result, part_of
from orchestrator.records.run import Run
from orchestrator.spec.expect import Expect

UNEVEN_MARGINS = 3


def accept(run: Run, expect: Expect, results: list[Result], slow: list[Straggler]) -> Acceptance:
    faults = list(_nodes(run.nodes, expect))
    for node in run.nodes:
        faults += _node(node, expect)
    faults += _odd_ones(run.nodes)
    faults += [finding("node_quarantined", part(k), reason=v) for k, v in run.set_aside.items()]
    if run.ending not in ("complete", "incomplete"):  # what an incomplete run lacks is named below
        faults.append(finding("run_unfinished"))
    faults += [straggler.as_fault() for straggler in slow if straggler.is_named]
    rdma = {node.name for node in run.nodes if node.rdma_devices}
    for result in results:
        place = where(result) if result.node else result.hardware or "the cluster"
        for fault in _result(result, rdma):
            update = {"result": result.id, "part": fault.part or part_of(result)}
            says_where = fault.part is not None and fault.part == part_of(result)
            faults.append(
                fault.model_copy(update=update) if says_where else fault.within(place, **update)
            )
    faults += _uneven(results, slow, run, expect)
    faults += _untested(run, results)
    return Acceptance(passed=not faults, faults=faults)


def _nodes(nodes: list[Node], expect: Expect) -> Iterator[Finding]:
    names = [node.name for node in nodes]
    if isinstance(expect.nodes, list):
        yield from (finding("node_missing", part(n)) for n in expect.nodes if n not in names)
    elif expect.nodes and len(names) != expect.nodes:
        yield finding("node_count", expected=expect.nodes, count=len(names), names=", ".join(names))


def _node(node: Node, expect: Expect) -> Iterator[Finding]:
    whole = part(node.name)
    if node.gpu_problem:
        yield finding("driver_problem", whole, problem=node.gpu_problem)
    about_gpus = expect.name or expect.memory or expect.power_limit or expect.pcie_width
    if expect.gpus_per_node not in (None, len(node.gpus)):
        yield finding("gpu_count", whole, count=len(node.gpus), expected=expect.gpus_per_node)
    elif about_gpus and not node.gpus:
        yield finding("no_gpu", whole)
    for gpu in node.gpus:
        marks = [f"serial {gpu.serial}" if gpu.serial else gpu.uuid, gpu.pcie_bus_id]
        for code, data in _gpu(gpu, expect):
            card = part(node.name, gpu.index)
            yield finding(code, card, marks=" at ".join(filter(None, marks)), **data)
    if expect.rdma and not node.rdma_devices:
        yield finding("no_rdma", whole)


def _gpu(gpu: Gpu, expect: Expect) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each fault's code and data."""
    gibibytes = gpu.memory_mib and gpu.memory_mib / 1024
    if expect.name and not is_called(expect.name, gpu.name, gibibytes):
        yield "gpu_name", {"name": gpu.name, "expected": expect.name}
    for trait, value, wanted, share, form in (
        ("memory", gibibytes, expect.memory, MEMORY_SHOWN, "{:.0f} GB"),
        ("power limit", gpu.power_limit_w, expect.power_limit, 1, "{:.0f} W"),
        ("PCIe link", gpu.pcie_width, expect.pcie_width, 1, "x{:.0f}"),
    ):
        if not wanted:
            continue
        data = {"trait": trait, "expected": form.format(wanted)}
        if not value:
            yield "gpu_trait_unknown", data
        elif value < share * wanted:
            yield "gpu_trait_low", data | {"value": form.format(value)}
    yield from (("gpu_defect", {"defect": defect}) for defect in gpu.defects)


def _odd_ones(nodes: list[Node]) -> Iterator[Finding]:
    """GPUs that differ from most others of their name."""
    described = [(node, gpu, traits_of(node, gpu)) for node in nodes for gpu in node.gpus]
    seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for _, gpu, traits in described:
        for key in ("memory", "power limit", "PCIe link", "NVLink"):
            seen[gpu.name, key][traits[key]] += 1
    for node, gpu, traits in described:
        for key, value in traits.items():
            for usual, _ in seen[gpu.name, key].most_common(1):
                if value != usual:
                    card = part(node.name, gpu.index)
                    yield finding("gpu_unlike_others", card, value=value, usual=usual)


def _uneven(
    results: list[Result], stragglers: list[Straggler], run: Run, expect: Expect
) -> Iterator[Finding]:
    """What the search for outliers cannot see: a slow majority, and cards pooled in one result."""
    named = {straggler.result for straggler in stragglers if straggler.is_named}
    gap = UNEVEN_MARGINS * expect.margin
    for group in peer_groups([result for result in results if result.speed], run.kinds):
        means = [(result.speed.mean, result) for result in group if result.speed]
        top, best = max(means, key=lambda pair: pair[0])
        slow = [where(result) for mean, result in means if mean < (1 - gap) * top]
        if 2 * len(slow) >= len(group) > 2 and not named & {result.id for result in group}:
            data = {"count": len(slow), "total": len(group), "gap": gap, "best": where(best)}
            yield finding("slow_majority", None, best.id, names="; ".join(slow), **data)
    for result in results:
        means_by_target = {name: fmean(speeds) for name, speeds in result.trial_speeds.items()}
        if len(means_by_target) > 1:
            floor = max((1 - gap) * max(means_by_target.values()), _lowest_speed(result))
            for target, mean in means_by_target.items():
                if mean < floor:
                    yield finding("slow_in_pool", None, result.id, target=target)


def _lowest_speed(result: Result) -> float:
    return result.metric.speed(result.limit) if result.limit else 0


def _result(result: Result, rdma: set[str]) -> Iterator[Finding]:
    yield from (mishap for mishap in result.findings if mishap.severity == "fault")
    if not (result.figure and result.speed):
        yield finding("no_figure", status=result.status.replace("_", " "), reason=result.reason)
        return
    if result.missing_trials:
        yield finding("trials_missing", count=result.missing_trials)
    if result.reference_parameters not in (None, result.parameters):
        expected = result.reference_parameters
        yield finding("other_network", expected=expected, parameters=result.parameters or 0)
    if result.speed.mean < _lowest_speed(result):
        code = "below_limit" if result.metric.higher_is_better else "above_limit"
        yield finding(code, value=result.figure.mean, unit=result.figure.unit, limit=result.limit)
    if result.sustained and result.sustained.is_fading:
        yield finding("degradation", loss=-result.sustained.worst)
    nodes = set(nodes_in(result.node)) if result.node else rdma
    if "NET/Socket" in result.conditions.get("transport", "") and nodes & rdma:
        yield finding("sockets_not_rdma")


def _untested(run: Run, results: list[Result]) -> Iterator[Finding]:
    """`each_kind` takes a sample of the devices, and a sample accepts nothing."""
    used = {name for result in results for key in result.trial_speeds for name in key.split()}
    for node in run.nodes:
        idle = [gpu.index for gpu in node.gpus if gpu.uuid not in used]
        if idle or not (node.gpus or node.name in used):
            yield finding("untested", part(node.name, *idle))
