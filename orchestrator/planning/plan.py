"""Matches a job's cases with a cluster's hardware."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from orchestrator.core.case import Case
from orchestrator.errors import InputError
from orchestrator.planning.allocations import cpu_allocation
from orchestrator.planning.kinds import Kind, cpu_kinds, gpu_kinds
from orchestrator.planning.needs import skip_reason, wanted_width
from orchestrator.planning.pools import Pool, allocations_by_node, divide, gpu_pairs
from orchestrator.planning.preflight import incompatibility
from orchestrator.planning.selection import chosen_gpus, chosen_nodes
from orchestrator.records.base import first_problem
from orchestrator.records.hardware import Allocation, Gpu, Node
from orchestrator.records.kinds import Traits
from orchestrator.records.run import PlannedCase, Run, joined_entries
from orchestrator.spec.job import Isolation, Only, Placement
from orchestrator.spec.load import LoadedJob, Wanted
from orchestrator.workloads import WORKLOADS, of_case, resolve


@dataclass
class Plan:
    nodes: list[Node]
    cases: list[PlannedCase] = field(default_factory=list)
    # By the id of each case that has somewhere to run.
    pools: dict[str, Pool] = field(default_factory=dict)
    kinds: dict[str, Traits] = field(default_factory=dict)

    def allocations(self, isolation: Isolation = "device") -> set[Allocation]:
        """What the run keeps other runs from."""
        allocations = {
            allocation
            for pool in set(self.pools.values())
            for allocations in pool.allocations
            for allocation in allocations
        }
        whole = {
            name
            for pool in set(self.pools.values())
            if isolation == "node" or pool.is_exclusive
            for name in pool.node_names
        }
        return {allocation for allocation in allocations if allocation.node not in whole} | {
            cpu_allocation(node, 1).model_copy(
                update={"gpus": tuple(gpu.uuid for gpu in node.gpus)}
            )
            for node in self.nodes
            if node.name in whole
        }


def make_plan(job: LoadedJob, cluster: list[Node]) -> Plan:
    plan = Plan(chosen_nodes(cluster, job.spec.only))
    planner = _Planner(plan.nodes, plan.nodes, job.spec.only, job.spec.placement)
    cases: dict[str, PlannedCase] = {}
    for wanted in job.cases:
        for placing in planner.place(wanted.case):
            planned = _planned(wanted, placing)
            if twin := cases.get(planned.id):
                marks = ("weight", "required", "whole_node")
                strongest = {key: max(getattr(twin, key), getattr(planned, key)) for key in marks}
                strongest["entries"] = joined_entries(twin.entries, planned.entries)
                strongest["limit"] = twin.stricter_limit(planned.limit)
                planned = twin.model_copy(update=strongest)
            cases[planned.id] = planned
            if placing.pool:
                plan.pools[planned.id] = placing.pool
    plan.cases, used = list(cases.values()), {case.hardware for case in cases.values()}
    kinds = [kind for kinds in planner.kinds.values() for kind in kinds]
    plan.kinds = {kind.name: kind.traits for kind in kinds if kind.name in used}
    return plan


def replan(run: Run, only: Only, cluster: list[Node]) -> Plan:
    """A stored run's cases on today's cluster. A case whose hardware has gone gets no pool."""
    plan = Plan(chosen_nodes(cluster, only, all_must_exist=False), run.cases, kinds=run.kinds)
    planner = _Planner(plan.nodes, run.nodes, only, run.placement)
    pools: dict[str, dict[object, Pool]] = {}
    for planned in run.cases:
        if planned.status == "planned":
            if (key := planned.case.key()) not in pools:
                _check_runnable(planned.case)
                pools[key] = {
                    (placing.kind, pool.node, str(pool.gpus)): pool
                    for placing in planner.place(planned.case)
                    if (pool := placing.pool)
                }
            if pool := pools[key].get((planned.hardware, planned.node, str(planned.gpus))):
                plan.pools[planned.id] = pool
    return plan


def _check_runnable(case: Case) -> None:
    """Reading a run needs no workload's code, so its keys have not been checked yet."""
    if case.mode not in WORKLOADS:
        raise InputError(f"This release has no mode {case.mode}. Upgrade orchestrate.")
    try:
        WORKLOADS[case.mode].Params.model_validate(case.params)
    except ValidationError as error:
        raise InputError(f"run.json is damaged: {first_problem(error)}. Copy it again.") from None


class _Placing(NamedTuple):
    """A resolved case on one kind: with a pool, or with the reason that it is skipped."""

    case: Case
    kind: str | None
    reason: str | None = None
    pool: Pool | None = None
    gpu: Gpu | None = None


def _planned(wanted: Wanted, placing: _Placing) -> PlannedCase:
    case, kind, reason, pool, gpu = placing
    workload, params = of_case(case)
    where: dict[str, Any] = {
        "hardware": kind,
        "node": pool and pool.node,
        "gpus": pool and pool.gpus,
    }
    identity = f"{case.key()} {wanted.measure.model_dump_json()} {where}"
    spec = workload.spec_of(params)
    digest = None if spec is workload.spec else hashlib.sha256(spec.model_dump_json().encode())
    return PlannedCase(
        id=hashlib.sha256(identity.encode()).hexdigest()[:12],
        case=case,
        measure=wanted.measure,
        entries={wanted.entry: wanted.weight},
        weight=wanted.weight,
        required=wanted.required,
        limit=wanted.limit,
        workload=spec,
        workload_name=digest and f"{case.mode} {digest.hexdigest()[:8]}",
        label=workload.label(params, case),
        size=workload.size(params),
        peak=workload.peak(params, case, gpu) if gpu else None,
        whole_node=wanted_width(wanted.case)[0] is None,
        status="planned" if pool else "skipped",
        reason=reason,
        **where,
    )


class _Planner:
    def __init__(
        self, nodes: list[Node], named_among: list[Node], only: Only, placement: Placement
    ) -> None:
        self._placement = placement
        self.kinds = {
            "cpu": cpu_kinds(nodes),
            "gpu": chosen_gpus(gpu_kinds(nodes, named_among, together=False), only),
            "gpus": chosen_gpus(gpu_kinds(nodes, named_among, together=True), only),
        }
        self._broken = next((f"{n.name}: {n.gpu_problem}" for n in nodes if n.gpu_problem), None)
        # A broken driver must not quietly turn a GPU sweep into a CPU one.
        self._expects_gpus = bool(self.kinds["gpu"] or self._broken or only.gpus)
        self._usable: dict[object, Kind | str] = {}
        self._able: dict[object, int] = {}
        self._pools: dict[object, list[Pool]] = {}

    def place(self, swept: Case) -> Iterator[_Placing]:
        on_gpus = swept.device == "gpu" or (swept.device == "auto" and self._expects_gpus)
        device: Literal["gpu", "cpu"] = "gpu" if on_gpus else "cpu"
        devices, nodes = wanted_width(swept)
        if not self.kinds[device]:
            absence = self._broken or "no NVIDIA GPU was found"
            yield _Placing(resolve(swept, device, devices, nodes), None, absence)
        sort = "gpus" if on_gpus and devices != 1 else device
        for whole in self.kinds[sort]:
            most = max(len(gpus) if on_gpus else len(node.cores) for node, gpus in whole.members)
            count = devices or (most if on_gpus else 1)
            key = (sort, whole.name, swept.engine if swept.is_pinned else None)
            if key not in self._usable:
                self._usable[key] = _usable(whole, swept.engine) if swept.is_pinned else whole
            kind = self._usable[key]
            if (key, count) not in self._able:
                self._able[key, count] = (
                    0 if isinstance(kind, str) else len(allocations_by_node(kind, count))
                )
            able = self._able[key, count]
            width = nodes or max(1, able)
            case = resolve(swept, device, count, width)
            if isinstance(kind, str):
                yield _Placing(case, whole.name, kind)
                continue
            gpu = kind.members[0][1][0] if on_gpus else None
            if reason := skip_reason(case, gpu) or _too_wide(on_gpus, count, most, width, able):
                yield _Placing(case, whole.name, reason)
                continue
            workload = WORKLOADS[case.mode]
            is_exclusive = bool(gpu and workload.needs_idle_node(gpu))
            if (shape := (key, count, width, workload.links, is_exclusive)) not in self._pools:
                if workload.links == "gpus":
                    pools = gpu_pairs(kind)
                else:
                    in_pairs = workload.links == "nodes" and width == 2
                    pools = divide(kind, count, width, self._placement, in_pairs)
                self._pools[shape] = [replace(pool, is_exclusive=is_exclusive) for pool in pools]
            yield from (_Placing(case, kind.name, None, pool, gpu) for pool in self._pools[shape])


def _usable(kind: Kind, engine: str) -> Kind | str:
    """The kind, or why the engine cannot run on it."""
    reasons = (
        incompatibility(engine, node, gpus[0] if gpus else None) for node, gpus in kind.members
    )
    return next(filter(None, reasons), kind)


def _too_wide(on_gpus: bool, count: int, most: int, width: int, able: int) -> str | None:
    if count > most:
        needs = f"{count} GPUs" if on_gpus else f"{count} cores, one for each CPU context,"
        return f"needs {needs} and a node has at most {most}"
    return f"needs {width} nodes of one kind and the cluster has {able}" if width > able else None
