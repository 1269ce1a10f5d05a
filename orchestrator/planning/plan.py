"""Matches a job's cases with a cluster's hardware."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from orchestrator.errors import InputError
from orchestrator.planning.kinds import Kind, cpu_kinds, gpu_kinds
from orchestrator.planning.preflight import obstacle
from orchestrator.planning.seats import cpu_seat, gpu_seats
from orchestrator.records.hardware import Gpu, Node, Seat
from orchestrator.records.run import PlannedCase
from orchestrator.spec.case import Case
from orchestrator.spec.job import Job, TrialMeasure
from orchestrator.spec.settle import impossible, settle

Target = tuple[Seat, ...]


@dataclass(eq=False)
class Pool:
    """The targets that may stand for one result."""

    targets: list[Target]
    node: str | None = None
    gpus: list[int] | None = None


@dataclass
class Plan:
    nodes: list[Node]
    cases: list[PlannedCase] = field(default_factory=list)
    # By the id of each case that is not skipped.
    pools: dict[str, Pool] = field(default_factory=dict)

    def seats(self) -> set[Seat]:
        pools = set(self.pools.values())
        return {seat for pool in pools for target in pool.targets for seat in target}


def make_plan(job: Job, cases: list[tuple[Case, TrialMeasure]], nodes: list[Node]) -> Plan:
    planner = _Planner(job, nodes)
    for case, measure in cases:
        planner.add(case, measure)
    return planner.plan


class _Planner:
    def __init__(self, job: Job, nodes: list[Node]) -> None:
        self.plan = Plan(nodes)
        self._job = job
        self._kinds = {"cpu": cpu_kinds(nodes), "gpu": _chosen(gpu_kinds(nodes), job.only.gpus)}
        self._broken = next((f"{n.name}: {n.gpu_problem}" for n in nodes if n.gpu_problem), None)
        self._pools: dict[tuple[str, str, int], list[Pool]] = {}
        self._seen: set[str] = set()

    def add(self, swept: Case, measure: TrialMeasure) -> None:
        # A broken driver must not quietly turn a GPU sweep into a CPU one.
        expects_gpus = self._kinds["gpu"] or self._broken or self._job.only.gpus
        on_gpus = swept.device == "gpu" or (swept.device == "auto" and expects_gpus)
        device: Literal["gpu", "cpu"] = "gpu" if on_gpus else "cpu"
        asked = None if swept.device_count == "all" else swept.device_count
        if not self._kinds[device]:
            absence = self._broken or "no NVIDIA GPU was found"
            self._record(settle(swept, device, asked), measure, None, absence)
        for kind in self._kinds[device]:
            most = max(len(gpus) if on_gpus else len(node.cores) for node, gpus in kind.members)
            count = asked or (most if on_gpus else 1)
            case = settle(swept, device, count)
            if reason := impossible(case) or obstacle(case, kind):
                self._record(case, measure, kind, reason)
            elif count > most:
                needs = f"{count} GPUs" if on_gpus else f"{count} cores, one for each CPU context,"
                self._record(case, measure, kind, f"needs {needs} and a node has at most {most}")
            else:
                key = (device, kind.name, count)
                if key not in self._pools:
                    self._pools[key] = list(self._divide(kind, count))
                for pool in self._pools[key]:
                    self._record(case, measure, kind, None, pool)

    def _divide(self, kind: Kind, count: int) -> Iterator[Pool]:
        everywhere: list[Target] = []
        for node, gpus in kind.members:
            seats = gpu_seats(node, gpus, count) if gpus else [cpu_seat(node, count)]
            everywhere += [(seat,) for seat in seats]
            if self._job.placement == "each_device":
                for seat in seats:
                    indexes = [gpu.index for gpu in gpus if gpu.uuid in seat.gpus]
                    yield Pool([(seat,)], node.name, indexes or None)
            elif self._job.placement == "each_node" and seats:
                yield Pool([(seat,) for seat in seats], node.name)
        if self._job.placement == "each_kind":
            yield Pool(everywhere)

    def _record(
        self,
        case: Case,
        measure: TrialMeasure,
        kind: Kind | None,
        reason: str | None,
        pool: Pool | None = None,
    ) -> None:
        where: dict[str, Any] = {
            "hardware": kind.name if kind else None,
            "node": pool.node if pool else None,
            "gpus": pool.gpus if pool else None,
        }
        identity = f"{case.key()} {measure.model_dump_json()} {where}"
        name = hashlib.sha256(identity.encode()).hexdigest()[:12]
        if name in self._seen:
            return
        self._seen.add(name)
        status: Literal["planned", "skipped"] = "planned" if pool else "skipped"
        self.plan.cases.append(
            PlannedCase(id=name, case=case, measure=measure, status=status, reason=reason, **where)
        )
        if pool:
            self.plan.pools[name] = pool


def _chosen(kinds: list[Kind], wanted: list[str] | None) -> list[Kind]:
    if wanted is None or not kinds:
        return kinds

    def names(gpu: Gpu) -> set[str]:
        return {str(gpu.index), gpu.uuid}

    present = [gpu for kind in kinds for _, gpus in kind.members for gpu in gpus]
    if absent := set(wanted).difference(*map(names, present)):
        indexes = ", ".join(map(str, sorted({gpu.index for gpu in present})))
        raise InputError(f"only.gpus: no node has a GPU {min(absent)}. Choose from {indexes}.")
    chosen = []
    for kind in kinds:
        members = [(n, [g for g in gpus if names(g) & set(wanted)]) for n, gpus in kind.members]
        if members := [member for member in members if member[1]]:
            chosen.append(Kind(kind.name, members))
    return chosen
