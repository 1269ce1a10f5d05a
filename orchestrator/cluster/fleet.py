"""The run's actors, one on each node, and everything that comes before the first trial."""

import time
from collections import Counter, defaultdict
from typing import Any

import ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from orchestrator.cluster.actor import NodeActor
from orchestrator.errors import OrchestrateError
from orchestrator.node.locks import wait_until_free
from orchestrator.planning.plan import Plan
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.spec.case import Case
from orchestrator.spec.load import LoadedJob
from orchestrator.version import __version__

BEAT_SECONDS = 1.0
_MOST_CALLS_AT_ONCE = 64


class Fleet:
    def __init__(self, holder: str, watcher: Watcher) -> None:
        self._holder, self._watcher = holder, watcher
        self.actors: dict[str, Any] = {}
        self._ray_nodes: dict[str, dict[str, Any]] = {}
        self._beats: dict[str, Any] = {}
        self._last_beat = 0.0

    def survey(self) -> list[Node]:
        """Starts the actors, and returns what each node has."""
        alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        hosts = Counter(node["NodeManagerHostname"] for node in alive)
        remote: Any = ray.remote(NodeActor)
        for node in sorted(alive, key=lambda node: (node["NodeManagerHostname"], node["NodeID"])):
            name = node["NodeManagerHostname"]
            name += f"-{node['NodeID'][:6]}" * (hosts[name] > 1)
            self._ray_nodes[name] = node
            self.actors[name] = remote.options(
                num_cpus=0,
                max_concurrency=_MOST_CALLS_AT_ONCE,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            ).remote(self._holder)

        versions = self._gather(
            {name: actor.version.remote() for name, actor in self.actors.items()}
        )
        for name, version in versions.items():
            if version != __version__:
                raise OrchestrateError(
                    f"{name} has orchestrate {version} and this machine has {__version__}. "
                    "Install one version everywhere."
                )
        found = self._gather(
            {name: actor.inventory.remote() for name, actor in self.actors.items()}
        )
        # A node started with --num-gpus=0 offers none, whatever it has.
        return [
            node.model_copy(update={"name": name, "gpus": node.gpus[: self._ray_gpus(name)]})
            for name, node in found.items()
        ]

    def reserve(self, plan: Plan) -> None:
        """Takes the GPUs from Ray all together, then each machine's locks in one order.

        Ray chooses which GPUs a request gets, so reaching a given one means holding them all.
        """
        seats = defaultdict(list)
        for seat in plan.seats():
            seats[seat.node].append(seat)
        if names := [name for name, own in seats.items() if any(seat.gpus for seat in own)]:
            group = placement_group(
                [{"GPU": self._ray_gpus(name)} for name in names],
                bundle_label_selector=[
                    {"ray.io/node-id": self._ray_nodes[name]["NodeID"]} for name in names
                ],
            )
            busy = f"another Ray job holds GPUs on {', '.join(names[:5])}"
            wait_until_free(lambda: None if group.wait(3) else busy, self._watcher.message)
        for node in sorted(plan.nodes, key=lambda node: (node.machine, node.name)):

            def attempt(name: str = node.name) -> str | None:
                busy = self._gather({name: self.actors[name].try_lock.remote(seats[name])})[name]
                return f"on {name}, {busy}" if busy else None

            if node.name in seats:
                wait_until_free(attempt, self._watcher.message)

    def prepare(self, job: LoadedJob, plan: Plan) -> None:
        """Sends each node the files that it needs, and has it make its environments."""
        pools = defaultdict(list)
        cases: dict[str, list[Case]] = defaultdict(list)
        for planned in plan.cases:
            if planned.id in plan.pools:
                pools[plan.pools[planned.id]].append(planned.case)
        for pool, own in pools.items():
            for name in {seat.node for target in pool.targets for seat in target}:
                cases[name] += own
        for source in (*job.models.values(), *job.weights.values()):
            sent = ray.put(source)
            self._gather({name: self.actors[name].receive.remote(sent) for name in cases})
        self._gather({name: self.actors[name].prepare.remote(own) for name, own in cases.items()})

    def beat(self) -> None:
        """Tells the nodes that the driver lives, and passes on what they have to say."""
        if time.monotonic() - self._last_beat < BEAT_SECONDS:
            return
        self._last_beat = time.monotonic()
        self._hear(0)
        for name in self.actors.keys() - self._beats.keys():
            self._beats[name] = self.actors[name].heartbeat.remote()

    def close(self) -> None:
        """Stops the workers. An actor that cannot be reached stops its own."""
        closing = [actor.close.remote() for actor in self.actors.values()]
        if closing:
            ray.wait(closing, num_returns=len(closing), timeout=12)

    def _ray_gpus(self, name: str) -> int:
        return int(self._ray_nodes[name]["Resources"].get("GPU", 0))

    def _hear(self, timeout: float) -> None:
        if not self._beats:
            return
        ready, _ = ray.wait(
            list(self._beats.values()), num_returns=len(self._beats), timeout=timeout
        )
        for name, beat in list(self._beats.items()):
            if beat in ready:
                for text in answer(name, self._beats.pop(name)):
                    self._watcher.message(f"{name}: {text}" if len(self.actors) > 1 else text)

    def _gather(self, calls: dict[str, Any]) -> dict[str, Any]:
        waiting = list(calls.values())
        while waiting:
            self.beat()
            _, waiting = ray.wait(waiting, num_returns=len(waiting), timeout=BEAT_SECONDS / 4)
        return {name: answer(name, call) for name, call in calls.items()}


def answer(node: str, call: Any) -> Any:
    try:
        return ray.get(call)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, OrchestrateError):
            raise type(error.cause)(f"{node}: {error.cause}") from None
        raise OrchestrateError(f"{node}: {type(error.cause).__name__}: {error.cause}") from error
    except ray.exceptions.RayError as error:
        if "No module named" in str(error):
            raise OrchestrateError(
                f"{node} lacks orchestrate. Install it in the Python that runs Ray there."
            ) from None
        raise OrchestrateError(f"Lost {node}: its actor died, or Ray cannot reach it.") from error
