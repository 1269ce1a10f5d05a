"""A run's agent on one node: it prepares the node and runs the trials that it is given."""

import json
import shutil
import tempfile
import threading
import time
from collections import deque
from pathlib import Path

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder
from orchestrator.node.environments import environment_of
from orchestrator.node.inventory import take_inventory
from orchestrator.node.locks import MachineLocks
from orchestrator.node.mnist import fetch_mnist
from orchestrator.node.process import ProcessRuntime
from orchestrator.node.runtime import WORKER, Launch, Runtime
from orchestrator.node.supervise import supervise
from orchestrator.records.hardware import Node, Seat
from orchestrator.records.trial import Order, Outcome, Place, Reply
from orchestrator.spec.case import Case
from orchestrator.spec.models import is_function
from orchestrator.spec.sources import Source

# With no word from the driver for this long, it is dead or cut off.
SILENCE_SECONDS = 30.0


class Agent:
    """Its methods are called from several threads at once."""

    def __init__(self, holder: str) -> None:
        self._node = take_inventory()
        self._locks = MachineLocks(holder)
        self._files = tempfile.TemporaryDirectory(prefix="orchestrate-files-")
        self._paths: dict[str, Path] = {}
        self._runtimes: dict[str, Runtime] = {}
        self._mnist: Path | OrchestrateError | None = None
        self._messages: deque[str] = deque()
        self._heard = time.monotonic()
        self._closing = False
        # For each running trial, the most that have run beside it.
        self._beside: dict[str, int] = {}
        self._changed = threading.Condition()

    def inventory(self) -> Node:
        return self._node

    def heartbeat(self) -> list[str]:
        """Returns what the node has to tell the user."""
        self._heard = time.monotonic()
        return [self._messages.popleft() for _ in range(len(self._messages))]

    def try_lock(self, seats: list[Seat]) -> str | None:
        return self._locks.try_take(seats)

    def receive(self, source: Source) -> None:
        self._paths[source.digest] = source.write(Path(self._files.name))

    def prepare(self, cases: list[Case]) -> None:
        """Installs and downloads now, so that no trial runs beside such work."""
        for environment in dict.fromkeys(map(environment_of, cases)):
            self._runtimes[environment.name] = ProcessRuntime(environment, self._messages.append)
        if any(case.data == "mnist" for case in cases):
            try:
                self._mnist = fetch_mnist(cache_folder(), self._messages.append)
            except OrchestrateError as error:
                self._mnist = error

    def run(self, order: Order) -> Outcome:
        if order.case.data == "mnist" and isinstance(self._mnist, OrchestrateError):
            return Outcome(
                reply=Reply(status="failed", reason=str(self._mnist)), log=f"{self._mnist}\n"
            )
        runtime, launch = self._runtimes[environment_of(order.case).name], self._launch(order)
        with self._changed:
            self._beside[order.trial] = 0
            others = len(self._beside) - 1
            self._beside = {trial: max(most, others) for trial, most in self._beside.items()}
        try:
            reply, log = supervise(runtime.start(launch), order.measure.timeout, self._why_stop)
        finally:
            with self._changed:
                beside = self._beside.pop(order.trial)
                self._changed.notify_all()
        place = Place(
            node=order.seat.node,
            cpu=self._node.cpu,
            cpus=list(order.seat.cpus),
            gpus=[gpu for gpu in self._node.gpus if gpu.uuid in order.seat.gpus],
            driver=self._node.driver,
            runtime=runtime.name,
            environment=runtime.identity,
            beside=beside,
        )
        return Outcome(reply=reply, place=place, log=f"request: {launch.request}\n{log}")

    def close(self) -> None:
        self._closing = True
        with self._changed:
            self._changed.wait_for(lambda: not self._beside, timeout=10)
        self._locks.release()
        shutil.rmtree(self._files.name, ignore_errors=True)

    def _why_stop(self) -> str | None:
        if self._closing:
            return "the run was stopped"
        if time.monotonic() - self._heard > SILENCE_SECONDS:
            return f"{self._node.name} heard nothing from the driver for {SILENCE_SECONDS:g} s"
        return None

    def _launch(self, order: Order) -> Launch:
        case, folders = order.case, [WORKER, Path(self._files.name)]
        request = case.model_dump(mode="json", exclude={"nodes", "profile"})
        request = {key: value for key, value in request.items() if value is not None}
        request |= order.measure.model_dump(include={"warmup", "steps", "sync"})
        request |= order.seat.model_dump(exclude={"node"}) | {"purpose": order.purpose}
        if order.model_hash:
            function = f":{case.model.rpartition(':')[2]}" if is_function(case.model) else ""
            request["model"] = f"{self._paths[order.model_hash]}{function}"
        if order.weights_hash:
            request["weights"] = str(self._paths[order.weights_hash])
        if case.data != "synthetic":
            request["data"] = order.data_folder or str(self._mnist)
            folders.append(Path(request["data"]))
        return Launch(json.dumps(request), order.seat, case.env, folders)
