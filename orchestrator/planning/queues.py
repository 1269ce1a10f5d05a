"""The trials that wait, in one queue for each set of targets that will do for them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.planning.case_state import CaseState
from orchestrator.planning.pools import Pool, Target
from orchestrator.planning.resources import Claim, ResourceTracker
from orchestrator.records.hardware import target_name
from orchestrator.records.trial import Purpose, Trial


class Option(NamedTuple):
    target: Target
    claim: Claim
    # Its GPUs, or else its nodes.
    name: str


@dataclass(order=True, frozen=True)
class PendingTrial:
    round: int
    # A random number below 1, which shuffles the round.
    lot: float
    state: CaseState = field(compare=False)
    purpose: Purpose = field(compare=False, default="timing")
    attempt: int = field(compare=False, default=1)
    # Those before the run was resumed do not count towards the limit on attempts.
    earlier_attempts: int = field(compare=False, default=0)
    # The attempt before this one.
    after: Trial | None = field(compare=False, default=None)

    @property
    def tries(self) -> int:
        return self.attempt - self.earlier_attempts

    @property
    def priority(self) -> float:
        """In the shuffled order of the whole run, counted in rounds."""
        return self.round + self.lot


@dataclass(eq=False)
class TrialQueue:
    targets: int = 0
    # Of all its targets, and whether it has a choice between them.
    nodes: frozenset[str] = frozenset()
    has_choice: bool = False
    # A heap.
    waiting: list[PendingTrial] = field(default_factory=list)


class TrialQueues:
    def __init__(self, resources: ResourceTracker) -> None:
        self._resources = resources
        self._queues: dict[tuple[Pool, frozenset[str]], TrialQueue] = {}
        self._by_node: dict[str, dict[TrialQueue, list[Option]]] = defaultdict(dict)
        # By node: its queues whose every trial also needs other nodes.
        self._spanning: dict[str, list[TrialQueue]] = defaultdict(list)
        self._gone: set[str] = set()
        # The nodes on which something may start that could not before.
        self.changed: set[str] = set()
        # Nodes held for a trial that could run elsewhere. A change on any node may move its hold.
        self.held: set[str] = set()

    def push(self, pending: PendingTrial, avoid: frozenset[str] = frozenset()) -> None:
        """The nodes to `avoid` are used only if there are no others."""
        key = (pending.state.pool, avoid)
        if key not in self._queues:
            self._queues[key] = TrialQueue()
            self._list_targets(*key)
        if not self._queues[key].waiting:
            self.change(self._queues[key])
        heapq.heappush(self._queues[key].waiting, pending)

    def drop(self, node: str) -> None:
        self._gone.add(node)
        self._by_node.clear()
        self._spanning.clear()
        for key in self._queues:
            self._list_targets(*key)

    def change(self, queue: TrialQueue) -> None:
        self.changed |= queue.nodes & self._resources.with_room

    def change_all(self) -> None:
        self.changed |= self._by_node.keys()

    def take_changed(self) -> tuple[set[str], set[str]]:
        """The nodes to look at, and those that share a trial with them and may hold them up.

        They are few, so a trial costs the same in a busy cluster of any size.
        """
        changed = self.changed | self.held
        self.changed, self.held = set(), set()
        queues = {queue for node in changed for queue in self._spanning[node] if queue.waiting}
        return changed, {node for queue in queues for node in queue.nodes} - changed

    def touching(self, nodes: Iterable[str]) -> list[tuple[TrialQueue, list[Option]]]:
        """Each queue that has pending trials, with its targets that touch these nodes."""
        by_queue: dict[TrialQueue, list[Option]] = defaultdict(list)
        for node in nodes:
            for queue, options in self._by_node[node].items():
                if queue.waiting:
                    by_queue[queue] += options
        return list(by_queue.items())

    def _list_targets(self, pool: Pool, avoid: frozenset[str]) -> None:
        queue = self._queues[pool, avoid]
        targets = pool.targets(avoid | self._gone) or pool.targets(self._gone)
        queue.targets = len(targets)
        queue.nodes = frozenset(allocation.node for target in targets for allocation in target)
        queue.has_choice = len(queue.nodes) > pool.nodes_per_target
        self.changed |= queue.nodes
        for node in queue.nodes if len(queue.nodes) > 1 and not queue.has_choice else ():
            self._spanning[node].append(queue)
        for target in targets:
            option = Option(
                target, self._resources.claim_of(target, pool.is_exclusive), target_name(target)
            )
            for allocation in target:
                self._by_node[allocation.node].setdefault(queue, []).append(option)
