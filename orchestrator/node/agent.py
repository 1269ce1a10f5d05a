"""A run's agent on one node: it prepares the node and runs the trials that it is given."""

import json
import os
import tempfile
import threading
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder
from orchestrator.node.data_folders import DataFolder
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.gpu_errors import ErrorWatch
from orchestrator.node.health import check_health
from orchestrator.node.inventory import take_inventory
from orchestrator.node.launch import make_launch, make_request
from orchestrator.node.locks import MachineLocks, Owner
from orchestrator.node.mnist import fetch_mnist
from orchestrator.node.process import ProcessRuntime
from orchestrator.node.runtime import Runtime
from orchestrator.node.telemetry import Sampler
from orchestrator.node.workers import Workers
from orchestrator.records.hardware import Node, Seat
from orchestrator.records.health import Health
from orchestrator.records.run import Software
from orchestrator.records.trial import Order, Outcome, Place, Reply
from orchestrator.spec.redaction import Redactor
from orchestrator.spec.sources import Source

# A driver or a node that says nothing for this long is dead or cut off.
SILENCE_SECONDS = 20.0


def _scratch() -> Path:
    """Data loaders put sockets below it, and a socket's path has 107 bytes at most."""
    return Path(folder if len(os.fsencode(folder := tempfile.gettempdir())) <= 24 else "/tmp")


@dataclass
class _Running:
    # The most trials that have run beside it.
    beside: int = 0


class Agent:
    """Its methods are called from several threads at once."""

    def __init__(self, holder: str) -> None:
        self._node = take_inventory()
        self._locks = MachineLocks(holder)
        self._owner: Owner | None = None
        self._files: dict[str, Path] = {}
        self._runtimes: dict[tuple[str, str], Runtime] = {}
        self._data: dict[str, DataFolder] = {}
        self._workers = Workers()
        self._no_mnist = ""
        self._messages: deque[str] = deque()
        self._heard = time.monotonic()
        self._closing = False
        self._running: dict[str, _Running] = {}
        self._counters: dict[str, dict[str, int | None]] = {}
        self._cancelled: set[str] = set()
        self._changed = threading.Condition()
        threading.Thread(target=self._end_idle_workers_in_silence, daemon=True).start()

    def inventory(self) -> Node:
        return self._node

    def health(self, thorough: bool = False) -> Health:
        return check_health(self._node, thorough)

    def hash_data(self, folder: str) -> str | None:
        return self._data.setdefault(folder, DataFolder(Path(folder))).digest()

    def heartbeat(self) -> list[str]:
        """Returns what the node has to tell the user."""
        self._heard = time.monotonic()
        return [self._messages.popleft() for _ in range(len(self._messages))]

    def try_lock(self, seats: list[Seat]) -> str | None:
        return self._locks.try_take(seats)

    def prepare(self, needs: list[Software], mnist: bool, *sources: Source) -> list[str]:
        """Installs and downloads now, not beside a trial. Returns each software's identity."""
        say = self._messages.append
        self._owner = self._owner or Owner(_scratch())
        self._sources.mkdir(exist_ok=True)
        for source in sources:
            self._files[source.digest] = source.write(self._sources)
        for software in needs:
            if (software.runtime, software.name) in self._runtimes:
                continue
            runtime: Runtime
            if software.runtime == "docker":
                from orchestrator.node.containers.runtime import DockerRuntime

                runtime = DockerRuntime(software, self._owner.name, say)
            else:
                runtime = ProcessRuntime(ENVIRONMENTS[software.name], self._owner.folder, say)
            self._runtimes[software.runtime, software.name] = runtime
        if mnist:
            try:
                self._files["mnist"] = fetch_mnist(cache_folder(), say)
            except OrchestrateError as error:
                self._no_mnist = str(error)
        return [self._runtimes[one.runtime, one.name].identity for one in needs]

    def run(self, order: Order) -> Outcome:
        return self._run(order).redacted(Redactor(order.secrets))

    def _run(self, order: Order) -> Outcome:
        self._heard = time.monotonic()
        if order.case.data == "mnist" and self._no_mnist:
            return Outcome(reply=Reply(status="failed", reason=self._no_mnist), log=self._no_mnist)
        runtime = self._runtimes[order.runtime, order.case.environment]
        launch = make_launch(order, self._node, self._files, self._sources)
        request = make_request(order, self._files, runtime.root)
        gpus = [gpu for gpu in self._node.gpus if gpu.uuid in order.seat.gpus]
        running, sampler, errors = (
            _Running(),
            Sampler(order.seat.gpus),
            ErrorWatch(gpus, self._counters),
        )
        with self._changed:
            self._running[order.trial] = running
            for one in self._running.values():
                one.beside = max(one.beside, len(self._running) - 1)
        try:
            with sampler:
                reply, log, _ = self._workers.run(
                    runtime,
                    launch,
                    order,
                    json.dumps(request | order.revealed),
                    lambda: self._why_stop(order),
                )
        except (OrchestrateError, OSError) as error:
            reason = f"{order.seat.node} could not start or stop a worker: {error}"
            reply, log = Reply(status="lost", reason=reason, fault="node"), reason
        finally:
            with self._changed:
                del self._running[order.trial]
                self._changed.notify_all()
        if reply.status == "out_of_memory" and sampler.was_occupied:
            reason = f"it ran out of memory on a GPU of {order.seat.node} that another process uses"
            reply = Reply(status="lost", reason=reason)
        if (
            reply.timing
            and order.data_folder
            and self.hash_data(order.data_folder) != order.data_hash
        ):
            reason = f"data: {order.data_folder} changed during the run; restore it"
            reply = Reply(status="failed", reason=reason)
        place = Place(
            node=order.seat.node,
            cpu=self._node.cpu,
            gpus=gpus,
            gpu_errors=errors.finish(),
            driver=self._node.driver,
            runtime=runtime.name,
            environment=runtime.identity,
            image=runtime.image,
            beside=running.beside,
            foreign_cores=reply.timing.foreign_cores if reply.timing else None,
            stopped_seconds=reply.timing.stopped_seconds if reply.timing else 0,
            telemetry=sampler.over(reply.timing) if reply.timing else [],
        )
        del request["token"]
        outcome = Outcome(reply=reply, place=place, log=f"request: {json.dumps(request)}\n{log}")
        return outcome.redacted(lambda text: text.replace(runtime.root, ""))

    def cancel(self, trial: str) -> None:
        self._cancelled.add(trial)

    def close(self) -> None:
        self._closing = True
        with self._changed:
            self._changed.wait_for(lambda: not self._running, timeout=10)
        self._workers.close()
        self._locks.release()
        if self._owner:
            self._owner.release()

    @property
    def _sources(self) -> Path:
        assert self._owner
        return self._owner.folder / "sources"

    @property
    def _is_cut_off(self) -> bool:
        return time.monotonic() - self._heard > SILENCE_SECONDS

    def _end_idle_workers_in_silence(self) -> None:
        while not self._closing:
            time.sleep(1)
            if self._is_cut_off:
                self._workers.close()

    def _why_stop(self, order: Order) -> Reply | None:
        if self._closing or order.trial in self._cancelled:
            return Reply(status="lost", reason="it was stopped by the driver", fault="peer")
        if self._is_cut_off:
            reason = f"{order.seat.node} heard nothing from the driver for {SILENCE_SECONDS:g} s"
            return Reply(status="lost", reason=reason)
        return None
