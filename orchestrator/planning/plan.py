"""Matches a job's cases with a cluster's hardware."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.planning.kinds import Kind, cpu_kinds, gpu_kinds
from orchestrator.planning.pools import Pool, divide, seats_by_node
from orchestrator.planning.preflight import lacks_precision, obstacle
from orchestrator.planning.seats import cpu_seat
from orchestrator.planning.selection import chosen_gpus, chosen_nodes
from orchestrator.records.hardware import Node, Seat
from orchestrator.records.kinds import Traits
from orchestrator.records.run import PlannedCase, Run
from orchestrator.spec.case import Case
from orchestrator.spec.job import Isolation, Only, Placement
from orchestrator.spec.load import LoadedJob, Wanted
from orchestrator.spec.settle import impossible, settle


@dataclass
class Plan:
    nodes: list[Node]
    cases: list[PlannedCase] = field(default_factory=list)
    # By the id of each case that has somewhere to run.
    pools: dict[str, Pool] = field(default_factory=dict)
    kinds: dict[str, Traits] = field(default_factory=dict)

    def seats(self, isolation: Isolation = "device") -> set[Seat]:
        """What the run keeps other runs from."""
        seats = {seat for pool in set(self.pools.values()) for own in pool.seats for seat in own}
        if isolation == "device":
            return seats
        used = {seat.node for seat in seats}
        return {
            cpu_seat(node, 1).model_copy(update={"gpus": tuple(gpu.uuid for gpu in node.gpus)})
            for node in self.nodes
            if node.name in used
        }


def make_plan(job: LoadedJob, cluster: list[Node]) -> Plan:
    plan = Plan(chosen_nodes(cluster, job.spec.only))
    planner = _Planner(plan.nodes, plan.nodes, job.spec.only, job.spec.placement)
    cases: dict[str, PlannedCase] = {}
    for wanted in job.cases:
        for case, kind, reason, pool in planner.place(wanted.case):
            planned = _planned(wanted, case, kind, reason, pool)
            if twin := cases.get(planned.id):
                marks = ("weight", "required", "whole_node")
                strongest = {key: max(getattr(twin, key), getattr(planned, key)) for key in marks}
                strongest["min_throughput"] = (
                    max(twin.min_throughput or 0, planned.min_throughput or 0) or None
                )
                planned = twin.model_copy(update=strongest)
            cases[planned.id] = planned
            if pool:
                plan.pools[planned.id] = pool
    plan.cases, used = list(cases.values()), {case.hardware for case in cases.values()}
    kinds = [kind for own in planner.kinds.values() for kind in own]
    plan.kinds = {kind.name: kind.traits for kind in kinds if kind.name in used}
    return plan


def replan(run: Run, only: Only, cluster: list[Node]) -> Plan:
    """A stored run's cases on today's cluster. A case whose hardware has gone gets no pool."""
    plan = Plan(chosen_nodes(cluster, only, all_must_exist=False), run.cases, kinds=run.kinds)
    planner = _Planner(plan.nodes, run.nodes, only, run.placement)
    found: dict[str, dict[object, Pool]] = {}
    for planned in run.cases:
        if planned.status == "planned":
            if (key := planned.case.key()) not in found:
                found[key] = {
                    (kind, pool.node, str(pool.gpus)): pool
                    for _, kind, _, pool in planner.place(planned.case)
                    if pool
                }
            if pool := found[key].get((planned.hardware, planned.node, str(planned.gpus))):
                plan.pools[planned.id] = pool
    return plan


def _planned(
    wanted: Wanted, case: Case, kind: str | None, reason: str | None, pool: Pool | None
) -> PlannedCase:
    where: dict[str, Any] = {
        "hardware": kind,
        "node": pool and pool.node,
        "gpus": pool and pool.gpus,
    }
    identity = f"{case.key()} {wanted.measure.model_dump_json()} {where}"
    return PlannedCase(
        id=hashlib.sha256(identity.encode()).hexdigest()[:12],
        case=case,
        measure=wanted.measure,
        weight=wanted.weight,
        required=wanted.required,
        min_throughput=wanted.min_throughput,
        whole_node=wanted.case.device_count == "all",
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

    def place(self, swept: Case) -> Iterator[tuple[Case, str | None, str | None, Pool | None]]:
        """The settled case on each kind, with why it is skipped there or with each pool."""
        on_gpus = swept.device == "gpu" or (swept.device == "auto" and self._expects_gpus)
        device: Literal["gpu", "cpu"] = "gpu" if on_gpus else "cpu"
        devices, nodes = (None if n == "all" else n for n in (swept.device_count, swept.nodes))
        if not self.kinds[device]:
            absence = self._broken or "no NVIDIA GPU was found"
            yield settle(swept, device, devices, nodes), None, absence, None
        sort = "gpus" if on_gpus and devices != 1 else device
        for whole in self.kinds[sort]:
            most = max(len(gpus) if on_gpus else len(node.cores) for node, gpus in whole.members)
            count = devices or (most if on_gpus else 1)
            key = (sort, whole.name, None if swept.image else swept.engine)
            if key not in self._usable:
                self._usable[key] = whole if swept.image else _usable(whole, swept.engine)
            kind = self._usable[key]
            if (key, count) not in self._able:
                self._able[key, count] = (
                    0 if isinstance(kind, str) else len(seats_by_node(kind, count))
                )
            able = self._able[key, count]
            width = nodes or max(1, able)
            case = settle(swept, device, count, width)
            if isinstance(kind, str):
                yield case, whole.name, kind, None
            elif (
                reason := impossible(case)
                or (on_gpus and lacks_precision(case, kind.members[0][1][0]))
                or _too_wide(on_gpus, count, most, width, able)
            ):
                yield case, whole.name, reason, None
            else:
                in_pairs = case.mode == "all_reduce" and width == 2
                if (shape := (key, count, width, in_pairs)) not in self._pools:
                    self._pools[shape] = list(divide(kind, count, width, self._placement, in_pairs))
                yield from ((case, kind.name, None, pool) for pool in self._pools[shape])


def _usable(kind: Kind, engine: str) -> Kind | str:
    """The kind, or why the engine cannot run on it."""
    reasons = (obstacle(engine, node, gpus[0] if gpus else None) for node, gpus in kind.members)
    return next(filter(None, reasons), kind)


def _too_wide(on_gpus: bool, count: int, most: int, width: int, able: int) -> str | None:
    if count > most:
        needs = f"{count} GPUs" if on_gpus else f"{count} cores, one for each CPU context,"
        return f"needs {needs} and a node has at most {most}"
    return f"needs {width} nodes of one kind and the cluster has {able}" if width > able else None
