"""The driver's loop: starts what the schedule names, and stores what comes back."""

import time
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import ray

from orchestrator.cluster.fleet import BEAT_SECONDS, Fleet, answer
from orchestrator.planning.schedule import Assignment, Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.progress import Watcher
from orchestrator.records.trial import Order, Outcome, Trial
from orchestrator.spec.load import LoadedJob


@dataclass(frozen=True)
class _Flight:
    assignment: Assignment
    order: Order
    started: datetime
    clock: float


def drive(
    job: LoadedJob, schedule: Schedule, fleet: Fleet, folder: RunFolder, watcher: Watcher
) -> None:
    began = time.monotonic()
    flights: dict[Any, _Flight] = {}
    changed = True
    while True:
        fleet.beat()
        if changed:
            elapsed = time.monotonic() - began
            for assignment in schedule.start(elapsed):
                order = _order(job, assignment)
                call = fleet.actors[order.seat.node].run.remote(order)
                flights[call] = _Flight(
                    assignment, order, datetime.now(timezone.utc), time.monotonic()
                )
            running = [assignment.planned.id for assignment in schedule.running]
            total = schedule.done + schedule.left()
            watcher.progress(running, schedule.done, total, schedule.seconds_left(elapsed))
        if not flights:
            return
        ready, _ = ray.wait(list(flights), timeout=BEAT_SECONDS)
        changed = bool(ready)
        for call in ready:
            flight = flights.pop(call)
            trial = _store(flight, answer(flight.order.seat.node, call), folder)
            schedule.finish(flight.assignment, trial)
            watcher.finished(trial)


def _order(job: LoadedJob, assignment: Assignment) -> Order:
    case = assignment.planned.case
    return Order(
        trial=assignment.id,
        purpose=assignment.purpose,
        case=case,
        measure=assignment.planned.measure,
        seat=assignment.target[0],
        model_hash=job.models[case.model].digest if case.model in job.models else None,
        weights_hash=job.weights[case.weights].digest if case.weights else None,
        data_folder=job.data_folders.get(case.data),
    )


def _store(flight: _Flight, outcome: Outcome, folder: RunFolder) -> Trial:
    assignment, order, reply = flight.assignment, flight.order, dict(outcome.reply)
    name = assignment.id + f"-attempt{assignment.attempt}" * (assignment.attempt > 1)
    if profile := outcome.reply.profile:
        trace = folder.write(f"traces/{name}.json", profile.trace)
        reply["profile"] = profile.model_copy(update={"trace": trace})
    trial = Trial(
        id=assignment.id,
        attempt=assignment.attempt,
        case_id=assignment.planned.id,
        number=assignment.number,
        purpose=assignment.purpose,
        started=flight.started,
        wall_seconds=time.monotonic() - flight.clock,
        seats=list(assignment.target),
        places=[outcome.place] if outcome.place else [],
        env=order.case.env,
        model_hash=order.model_hash,
        weights_hash=order.weights_hash,
        log=folder.write(f"logs/{name}.log", outcome.log) if outcome.log else None,
        **reply,
    )
    folder.append(trial)
    return trial
