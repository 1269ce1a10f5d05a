"""A node's workers, kept between trials so that containers and imports are paid for seldom."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from orchestrator.node.runtime import RENEW, Launch, Runtime, Worker
from orchestrator.node.supervise import Supervised, supervise
from orchestrator.records.trial import Order, Reply

# One that has imported an engine holds up to half a gigabyte. None holds a device.
MOST_IDLE, MOST_IDLE_WITH_AN_ENGINE = 32, 4


@dataclass(eq=False)
class _Kept:
    runtime: Runtime
    launch: Launch
    worker: Worker
    # By case, the cohort whose trials it has started.
    served: dict[str, tuple[str, int]] = field(default_factory=dict)


class Workers:
    def __init__(self) -> None:
        self._idle: list[_Kept] = []
        self._lock = threading.Lock()

    def run(
        self,
        runtime: Runtime,
        launch: Launch,
        order: Order,
        request: str,
        why_stop: Callable[[], Reply | None],
    ) -> Supervised:
        kept = self._take(runtime, launch)
        is_old = bool(kept.served)
        ended = self._run_on(kept, order, request, why_stop)
        # A reload of systemd takes the GPUs from running containers, and a new one gets them.
        if is_old and ended.reply.fault == "node":
            new = _Kept(runtime, launch, runtime.start(launch))
            again = self._run_on(new, order, request, why_stop)
            return again._replace(log=f"{ended.log}== again, in a new worker ==\n{again.log}")
        return ended

    def _run_on(
        self, kept: _Kept, order: Order, request: str, why_stop: Callable[[], Reply | None]
    ) -> Supervised:
        cohort, surplus = (order.purpose, order.cohort), [kept]
        try:
            # Forks share their parent's memory layout and tuning, which are part of the noise
            # that a case's trials must sample.
            if kept.launch.imports and kept.served.get(order.case_id, cohort) != cohort:
                kept.worker.send(RENEW)
                kept.served.clear()
            kept.served[order.case_id] = cohort
            ended = supervise(kept.worker, request, order.measure.timeout, why_stop)
            if ended.is_idle:
                surplus = self._keep(kept)
            return ended
        finally:
            for one in surplus:
                one.worker.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda kept: kept.worker.close(), idle))

    def _take(self, runtime: Runtime, launch: Launch) -> _Kept:
        with self._lock:
            kept = next((k for k in self._idle if (k.runtime, k.launch) == (runtime, launch)), None)
            if kept:
                self._idle.remove(kept)
        if kept:
            kept.worker.read(0)  # a container's end shows only when it is read
            if not kept.worker.exit():
                return kept
            kept.worker.close()
        return _Kept(runtime, launch, runtime.start(launch))

    def _keep(self, kept: _Kept) -> list[_Kept]:
        """Returns those that have been idle longest, if there are too many."""
        with self._lock:
            self._idle.append(kept)
            heavy = [one for one in self._idle if one.launch.imports]
            surplus = heavy[:-MOST_IDLE_WITH_AN_ENGINE] or self._idle[:-MOST_IDLE]
            self._idle = [one for one in self._idle if one not in surplus]
        return surplus
