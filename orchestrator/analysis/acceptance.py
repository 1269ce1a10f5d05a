"""Holds a run against its job's `expect`. Whatever cannot be confirmed fails."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean

from orchestrator.analysis.outliers import peer_groups, where
from orchestrator.records.acceptance import Acceptance, Fault, Suspect
from orchestrator.records.hardware import Gpu, Node, nodes_in
from orchestrator.records.kinds import traits_of
from orchestrator.records.result import Result
from orchestrator.records.run import Run
from orchestrator.spec.expect import Expect
from orchestrator.spec.names import words_of

# A card shows less than it is sold with: ECC takes some, and makers count in both GB and GiB.
MEMORY_SHOWN = 0.9
UNEVEN_MARGINS = 3


def accept(run: Run, expect: Expect, results: list[Result], suspects: list[Suspect]) -> Acceptance:
    texts = [*_nodes(run.nodes, expect), *(t for node in run.nodes for t in _node(node, expect))]
    texts += _odd_ones(run.nodes)
    texts += [f"{node} was set aside: {reason}" for node, reason in run.set_aside.items()]
    if run.ending not in ("complete", "incomplete"):  # what an incomplete run lacks is named below
        texts.append("the run did not finish")
    faults = [Fault(text=text) for text in texts]
    faults += [Fault(text=str(one), result=one.result) for one in suspects if one.is_named]
    rdma = {node.name for node in run.nodes if node.rdma_devices}
    for result in results:
        place = where(result) if result.node else result.hardware or "the cluster"
        faults += [
            Fault(text=f"{place}: {text}", result=result.id) for text in _result(result, rdma)
        ]
    faults += _uneven(results, suspects, run, expect)
    faults += _untested(run, results)
    return Acceptance(passed=not faults, faults=faults)


def _nodes(nodes: list[Node], expect: Expect) -> Iterator[str]:
    names = [node.name for node in nodes]
    if isinstance(expect.nodes, list):
        yield from (f"{name} is missing" for name in expect.nodes if name not in names)
    elif expect.nodes and len(names) != expect.nodes:
        yield f"expected {expect.nodes} nodes and found {len(names)}: {', '.join(names)}"


def _node(node: Node, expect: Expect) -> Iterator[str]:
    if node.gpu_problem:
        yield f"{node.name}: {node.gpu_problem}"
    about_gpus = expect.name or expect.memory or expect.power_limit or expect.pcie_width
    if expect.gpus_per_node not in (None, len(node.gpus)):
        yield f"{node.name} has {len(node.gpus)} GPUs, expected {expect.gpus_per_node}"
    elif about_gpus and not node.gpus:
        yield f"{node.name} has no GPU"
    for gpu in node.gpus:
        marks = [f"serial {gpu.serial}" if gpu.serial else gpu.uuid, gpu.pcie_bus_id]
        tag = f"{node.name} GPU {gpu.index} ({' at '.join(filter(None, marks))})"
        yield from (f"{tag} {text}" for text in (*_gpu(gpu, expect), *gpu.defects))
    if expect.rdma and not node.rdma_devices:
        yield f"{node.name} has no RDMA device"


def _odd_ones(nodes: list[Node]) -> Iterator[str]:
    """GPUs that differ from most others of their name."""
    described = [(node, gpu, traits_of(node, gpu)) for node in nodes for gpu in node.gpus]
    seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for _, gpu, traits in described:
        for key in ("memory", "power limit", "PCIe link", "NVLink"):
            seen[gpu.name, key][traits[key]] += 1
    for node, gpu, traits in described:
        for key, own in traits.items():
            for usual, _ in seen[gpu.name, key].most_common(1):
                if own != usual:
                    yield f"{node.name} GPU {gpu.index} has {own}, where most have {usual}"


def _uneven(
    results: list[Result], suspects: list[Suspect], run: Run, expect: Expect
) -> Iterator[Fault]:
    """What the search for outliers cannot see: a slow majority, and cards pooled in one result."""
    named = {one.result for one in suspects if one.is_named}
    least = 1 - UNEVEN_MARGINS * expect.margin
    for group in peer_groups([one for one in results if one.speed], run.kinds):
        means = [(one.speed.mean, one) for one in group if one.speed]
        top, best = max(means, key=lambda pair: pair[0])
        slow = [where(one) for mean, one in means if mean < least * top]
        if 2 * len(slow) >= len(group) > 2 and not named & {one.id for one in group}:
            text = f"{len(slow)} of {len(group)} are over {1 - least:.0%} below {where(best)}"
            yield Fault(text=f"{text}: {'; '.join(slow)}", result=best.id)
    for one in results:
        by_unit = {unit: fmean(own) for unit, own in one.trial_speeds.items()}
        for unit, mean in by_unit.items() if len(by_unit) > 1 else ():
            if mean < max(least * max(by_unit.values()), one.min_throughput or 0):
                text = f"{unit} is slow among others of its result; use placement: each_device"
                yield Fault(text=text, result=one.id)


def _gpu(gpu: Gpu, expect: Expect) -> Iterator[str]:
    if expect.name and not words_of(expect.name) <= words_of(gpu.name):
        yield f"is {gpu.name}, expected {expect.name}"
    for what, found, wanted, share, form in (
        (
            "memory",
            gpu.memory_mib and gpu.memory_mib / 1024,
            expect.memory,
            MEMORY_SHOWN,
            "{:.0f} GB",
        ),
        ("power limit", gpu.power_limit_w, expect.power_limit, 1, "{:.0f} W"),
        ("PCIe link", gpu.pcie_width, expect.pcie_width, 1, "x{:.0f}"),
    ):
        if wanted and not found:
            yield f"does not tell its {what}, expected {form.format(wanted)}"
        elif wanted and found and found < share * wanted:
            yield f"has {what} {form.format(found)}, expected {form.format(wanted)}"


def _result(result: Result, rdma: set[str]) -> Iterator[str]:
    yield from result.mishaps
    if not result.speed:
        yield f"{result.status.replace('_', ' ')}: {result.reason}"
        return
    if result.missing_trials:
        yield f"{result.missing_trials} trials are missing"
    if result.reference_parameters not in (None, result.parameters):
        yield (
            f"the reference is another network, with {result.reference_parameters:,} parameters "
            f"against {result.parameters:,}"
        )
    if result.min_throughput and result.speed.mean < result.min_throughput:
        unit = "samples/s" if result.throughput else "GB/s"
        yield f"{result.speed.mean:,.5g} {unit}, expected at least {result.min_throughput:,.5g}"
    if result.sustained and result.sustained.is_fading:
        yield f"fading: up to {-result.sustained.worst:.0%} slower than at the start"
    nodes = set(nodes_in(result.node)) if result.node else rdma
    if "NET/Socket" in result.conditions.get("transport", "") and nodes & rdma:
        yield "NCCL used sockets, not the RDMA devices; first check that its image has libibverbs"


def _untested(run: Run, results: list[Result]) -> Iterator[Fault]:
    """`each_kind` takes a sample of the devices, and a sample accepts nothing."""
    used = {part for one in results for unit in one.trial_speeds for part in unit.split()}
    idle = defaultdict(list)
    for node in run.nodes:
        for gpu in node.gpus:
            if gpu.uuid not in used:
                idle[node.name].append(str(gpu.index))
        if not node.gpus and node.name not in used:
            yield Fault(text=f"{node.name} finished no trial")
    yield from (
        Fault(text=f"{name} GPU {','.join(own)} finished no trial") for name, own in idle.items()
    )
