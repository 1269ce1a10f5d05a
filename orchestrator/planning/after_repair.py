"""Plans a run that follows a repair: what is kept of the run before, and what is taken again."""

from collections.abc import Iterator
from dataclasses import replace

from orchestrator.analysis.acceptance.symptoms import WRONG
from orchestrator.errors import InputError
from orchestrator.planning.plan import Plan, check_runnable, make_plan
from orchestrator.records.acceptance import Fault, Identity
from orchestrator.records.findings import Finding, Part, finding, part
from orchestrator.records.hardware import Node, nodes_in
from orchestrator.records.run import PlannedCase, Run
from orchestrator.spec.load import LoadedJob, Wanted


def plan_after_repair(
    run: Run, job: LoadedJob, faults: list[Fault], cluster: list[Node]
) -> tuple[Plan, set[str]]:
    """The run's cases on today's cluster, and the ids of those whose trials still stand."""
    plan = make_plan(replace(job, cases=list(_wanted(run))), cluster)
    if len(plan.nodes) < len(run.nodes):
        gone = {node.name for node in run.nodes} - {node.name for node in plan.nodes}
        raise InputError(
            f"The run had {len(run.nodes)} nodes, and {min(gone)} is not here. Start every node, "
            "and give the cluster's --address."
        )
    again = [item for fault in faults for item in fault.parts]
    again += [card for card, _, _ in _replaced(run.nodes, plan.nodes)]
    again += _changed(run.nodes, plan.nodes)
    unplaced = {fault.result for fault in faults if not fault.parts}
    before = {_place(planned): planned for planned in run.cases if planned.status == "planned"}
    kinds = run.kinds | plan.kinds
    asked = {
        (planned.case.key("device_count"), _device(planned, run.kinds)) for planned in run.cases
    }
    devices = {device for _, device in asked}
    # A reference gives each pair of a node's GPUs a limit of its own.
    limits = {_bounded(old): old.limit for old in run.cases if old.limit and not old.mark}
    cases, kept = [], set()
    for planned in plan.cases:
        pool, device = plan.pools.pop(planned.id, None), _device(planned, kinds)
        # What `best` became on another model of GPU is not asked of this one.
        if device in devices and (planned.case.key("device_count"), device) not in asked:
            continue
        if limit := limits.get(_bounded(planned)):
            planned = replace(planned, limit=limit, mark=None)
        if pool and (old := before.get(_place(planned))):
            own = ("id", "reference_parameters", "chosen", "entries")
            planned = replace(planned, **{key: getattr(old, key) for key in own})
            stands = old.id not in unplaced and old.build == planned.build
            if stands and not any(_touches(planned, item) for item in again):
                kept.add(old.id)
        cases.append(planned)
        plan.pools |= {planned.id: pool} if pool else {}
    plan.cases = cases
    return plan, kept


def _wanted(run: Run) -> Iterator[Wanted]:
    """Pass marks are left out, since they follow the hardware."""
    seen = set()
    for planned in run.cases:
        case, limit = planned.case, None if planned.mark else planned.limit
        if planned.whole_node:
            case = case.model_copy(update={"device_count": "all"})
        if (key := (case.key(), planned.measure)) not in seen:
            seen.add(key)
            check_runnable(case)
            for entry, weight in planned.entries.items():
                yield Wanted(case, planned.measure, entry, weight, planned.required, limit)


def _bounded(planned: PlannedCase) -> str:
    return f"{planned.case.key()} {planned.measure} {planned.pair}"


def _place(planned: PlannedCase) -> str:
    """Without its kind, whose name a repair may change."""
    return (
        f"{planned.case.key()} {planned.measure} {planned.node or planned.hardware} {planned.gpus}"
    )


def _device(planned: PlannedCase, kinds: dict[str, dict[str, str]]) -> str | None:
    return planned.hardware and kinds[planned.hardware]["device"]


def _touches(planned: PlannedCase, whole: Part) -> bool:
    if planned.node is None:
        return True
    nodes = nodes_in(planned.node)
    if set(nodes).isdisjoint(whole.nodes):
        return False
    if whole.nodes[1:] or (whole.links and not whole.gpus):  # it is the network's
        return bool(nodes[1:])
    return not (whole.gpus and planned.gpus) or not set(whole.gpus).isdisjoint(planned.gpus)


def _changed(before: list[Node], now: list[Node]) -> Iterator[Part]:
    """What has other settings than it was measured with."""
    old = {node.name: node for node in before}
    limits = {gpu.uuid: gpu.power_limit_w for node in before for gpu in node.gpus}
    for node in now:
        was = old.get(node.name, node)
        if (was.driver, was.nccl_settings, was.cpu) != (node.driver, node.nccl_settings, node.cpu):
            yield part(node.name)
        for gpu in node.gpus:
            if limits.get(gpu.uuid) != gpu.power_limit_w:
                yield part(node.name, gpu.index)


def _replaced(before: list[Node], now: list[Node]) -> Iterator[tuple[Part, str, str]]:
    """Each slot that holds another card, with the old one's identity and the new one's."""
    old = {(node.name, gpu.index): gpu for node in before for gpu in node.gpus}
    names = [dict.fromkeys(node.name for node in nodes) for nodes in (before, now)]
    gone, new = ([name for name in a if name not in b] for a, b in (names, names[::-1]))
    stands_for = dict(zip(new, gone, strict=False))
    for node in now:
        for gpu in node.gpus:
            was = old.get((stands_for.get(node.name, node.name), gpu.index))
            if not was or was.uuid != gpu.uuid:
                earlier = str(Identity.of(node.name, was)) if was else "no card"
                yield part(node.name, gpu.index), earlier, str(Identity.of(node.name, gpu))


def repairs(run: Run, faults: list[Fault], now: list[Node]) -> list[Finding]:
    """A fault follows its card to any slot. Wrong bits are rare, so no retest clears them."""
    found = [note for note in run.repairs if note.severity == "note"]
    for card, old, new in _replaced(run.nodes, now):
        found.append(finding("gpu_replaced", card, old=old, new=new))
    counts = {node.name: len(node.gpus) for node in run.nodes}
    for earlier in run.repairs:
        if earlier.code == "gpu_count" and earlier.part:
            counts[earlier.part.nodes[0]] = int(earlier.data["expected"] or 0)
    for node in now:  # taking a card out is no repair
        if (count := len(node.gpus)) < counts.get(node.name, 0):
            found.append(
                finding("gpu_count", part(node.name), count=count, expected=counts[node.name])
            )
    places = {gpu.uuid: part(node.name, gpu.index) for node in now for gpu in node.gpus}
    for fault in faults:
        remaining = [places[card.uuid] for card in fault.devices if card.uuid in places]
        if fault.code in WRONG and remaining:
            found += [finding("wrong_before", card) for card in remaining]
        elif remaining or not fault.devices:
            found.append(finding("failed_before", text=fault.text))
    return found
