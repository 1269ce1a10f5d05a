"""The driver's loop: starts what the schedule names, stores what comes back, survives nodes."""

import contextlib
import queue
import time
from concurrent.futures import Future
from typing import Any

import ray

from orchestrator.cluster.fleet import BEAT_SECONDS, answer
from orchestrator.cluster.flight import Flight
from orchestrator.cluster.provision import Provision
from orchestrator.errors import OrchestrateError
from orchestrator.node.agent import SILENCE_SECONDS
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.trial import Outcome, Reply
from orchestrator.spec.redaction import Redactor

# The forecast looks at every case, so it gets no more than this share of the driver's time.
FORECAST_SHARE = 0.02
# Answers that are stored before the devices that they free get new trials.
MOST_AT_ONCE = 32


class Driver:
    def __init__(
        self, provision: Provision, schedule: Schedule, folder: RunFolder, run_id: str | None
    ) -> None:
        self._provision, self._schedule, self._folder = provision, schedule, folder
        self._run_id, self._redact = run_id, Redactor(provision.job.secrets.known)
        self._fleet, self._watcher = provision.fleet, provision.fleet.watcher
        # Each call that is out, with its node. One with no flight is restoring the node.
        self._calls: dict[Future[Any], tuple[str, Flight | None]] = {}
        self._answered: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
        self._named: set[str] = set()
        self._changed = True
        self._began = time.monotonic()
        self._next_forecast = 0.0
        self._forecast: tuple[int, float | None] = (0, None)

    def run(self) -> None:
        while True:
            dead, silent = self._fleet.beat()
            for node in dead:
                self._lose(node, "its actor died")
            for node in silent:
                self._lose(node, f"it did not answer for {SILENCE_SECONDS:g} s", for_good=True)
            now = time.monotonic()
            for node in {
                node for node, flight in self._calls.values() if flight and now > flight.deadline
            }:
                self._lose(node, "it could not stop a trial", for_good=True)
            if self._changed:
                self._changed = False
                self._start()
                self._folder.sync()  # while the devices are at work again
                self._tell()
            if not self._calls:
                return
            with contextlib.suppress(queue.Empty):
                self._receive(self._answered.get(timeout=BEAT_SECONDS))
                for _ in range(min(self._answered.qsize(), MOST_AT_ONCE)):
                    self._receive(self._answered.get())

    def _await(self, call: Any, node: str, flight: Flight | None) -> None:
        """`ray.wait` would go through every call that is out, for each one that comes back."""
        future = call.future()
        self._calls[future] = node, flight
        future.add_done_callback(self._answered.put)

    def _start(self) -> None:
        for assignment in self._schedule.start(time.monotonic() - self._began):
            flight = Flight(assignment, self._provision)
            for order in flight.orders:
                node = order.seat.node
                self._await(self._fleet.actors[node].run.remote(order), node, flight)

    def _tell(self) -> None:
        schedule, now = self._schedule, time.monotonic()
        for node in schedule.set_aside.keys() - self._named:
            self._watcher.message(f"Set {node} aside: {schedule.set_aside[node]}.")
            self._named.add(node)
        if now >= self._next_forecast or not self._calls:
            self._forecast = (
                schedule.done + schedule.left(),
                schedule.seconds_left(now - self._began),
            )
            self._next_forecast = now + (time.monotonic() - now) / FORECAST_SHARE
        running = [assignment.planned.id for assignment in schedule.running]
        self._watcher.progress(running, schedule.done, *self._forecast)

    def _receive(self, call: Future[Any]) -> None:
        if call not in self._calls:  # its node was lost meanwhile
            return
        node, flight = self._calls[call]
        self._changed = True
        try:
            found = answer(node, call.result)
            if flight is None:
                self._provision.confirm(node, found)
        except OrchestrateError as error:
            died = isinstance(error.__cause__, ray.exceptions.RayActorError)
            self._lose(node, "its actor died" if died else str(error).rstrip("."))
            return
        del self._calls[call]
        if flight is None:
            self._schedule.paused.discard(node)
            return
        found = found.redacted(self._redact)  # the node knows only its own home and variables
        if found.reply.fault == "node":
            self._schedule.strike(node, found.reply.reason, flight.assignment.planned.id)
        self._land(flight, node, found)

    def _land(self, flight: Flight, node: str, outcome: Outcome) -> None:
        flight.outcomes[node] = outcome
        if not flight.awaited:
            trial = flight.store(self._folder, self._run_id)
            self._schedule.finish(flight.assignment, trial)
            self._watcher.finished(trial)
        elif outcome.reply.status != "ok":
            # A rank waits for ever for one that has gone.
            for other in self._fleet.actors.keys() & flight.awaited:
                self._fleet.actors[other].cancel.remote(flight.name)

    def _lose(self, node: str, reason: str, for_good: bool = False) -> None:
        """Its trials are lost. The node gets a new actor, unless it is gone or keeps failing."""
        self._changed = True
        self._fleet.dismiss(node)
        reason = self._redact(reason)
        alive = {one["NodeID"] for one in ray.nodes() if one["Alive"]}  # type: ignore[no-untyped-call]
        if self._fleet.ray_nodes[node]["NodeID"] not in alive:
            reason, for_good = "it left the cluster", True
        reply = Reply(status="lost", reason=f"lost {node}: {reason}", fault="node")
        for call, (owner, flight) in list(self._calls.items()):
            if owner == node:
                del self._calls[call]
                if flight:
                    self._land(flight, node, Outcome(reply=reply, log=f"{reply.reason}\n"))
        (self._schedule.drop if for_good else self._schedule.strike)(node, reason)
        if node not in self._schedule.set_aside:
            self._schedule.paused.add(node)
            self._await(self._provision.revive(node), node, None)
