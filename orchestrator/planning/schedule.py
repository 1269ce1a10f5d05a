"""Decides which trial runs next and where, and what is taken again.

Trials go in rounds, shuffled within each, so that heat and drift do not land on one case.
Rounds are priorities: nothing waits for a round to end.
"""

import heapq
import itertools
import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from orchestrator.planning.case_state import CaseState
from orchestrator.planning.forecast import seconds_left
from orchestrator.planning.plan import Plan
from orchestrator.planning.pools import Target
from orchestrator.planning.queues import Option, PendingTrial, TrialQueue, TrialQueues
from orchestrator.planning.resources import Claim, ResourceTracker, Taken
from orchestrator.planning.retests import retests, spares_to_open
from orchestrator.planning.searches import Searches
from orchestrator.planning.spreading import cover_every_target, free_options, least_used, take_next
from orchestrator.records.run import Ending, PlannedCase
from orchestrator.records.trial import (
    ERRORS,
    MAX_ATTEMPTS,
    Purpose,
    Trial,
    TrialsOf,
    last_attempts,
)
from orchestrator.spec.job import Isolation

# Faults in a row that are a node's own, after which it is quarantined.
MAX_FAILURES_IN_A_ROW = 3
# The part of a round by which others may pass a trial, before devices stand idle to wait for it.
PATIENCE = 0.4


@dataclass(frozen=True, eq=False)
class Assignment:
    id: str
    planned: PlannedCase
    number: int
    purpose: Purpose
    attempt: int
    target: Target
    # Where the case's batch is searched for.
    batch: int | None = None


class Schedule:
    def __init__(
        self,
        plan: Plan,
        isolation: Isolation,
        budget: float | None,
        seed: int,
        stored: TrialsOf = lambda _: [],
        wanted: Mapping[str, int] | None = None,
        retaken: Collection[str] = ERRORS,
    ) -> None:
        """A resumed run gives its trials, what its cases wanted, and the statuses to try again."""
        self.done = self.attempts = 0
        self.out_of_budget = False
        # Why, by node and by the id of each case that had nowhere else to run.
        self.quarantined: dict[str, str] = {}
        self.stranded: dict[str, str] = {}
        # Nodes that take no trial for now.
        self.paused: set[str] = set()
        self._was_paused: set[str] = set()
        self._budget, self._isolation = budget, isolation
        self._random = random.Random(seed)
        self._resources = ResourceTracker(plan.nodes, isolation)
        self._running: dict[Assignment, tuple[PendingTrial, Claim]] = {}
        self._queues = TrialQueues(self._resources)
        self._kinds = plan.kinds
        # What follows when all else is done, in this order.
        self._stages = [self._open_spares, self._queue_retests]
        self._failures: dict[str, set[object]] = defaultdict(set)
        self._used: set[str] = set()
        self._states = {
            case.id: CaseState(case, plan.pools[case.id])
            for case in plan.cases
            if case.id in plan.pools
        }
        cover_every_target(self._states.values())
        self._searches = Searches(self._states.values(), self._queues, stored, retaken)
        families = defaultdict(list)
        for state in self._states.values():
            state.insist_on((wanted or {}).get(state.planned.id, 0))
            families[state.planned.family()].append(state)
        for family in families.values():
            family.sort(key=lambda state: state.planned.size or 0)
            for smaller, larger in itertools.pairwise(family):
                smaller.larger = larger
            self._restore(family, stored, retaken)
            if not family[0].planned.is_spare or family[0].stored:
                self._open(family[0])

    @property
    def running(self) -> list[Assignment]:
        return list(self._running)

    def ending(self) -> Ending:
        """Once nothing more can start."""
        if self.stranded or any(state.failure in ERRORS for state in self._states.values()):
            return "incomplete"
        return "budget" if self.out_of_budget else "complete"

    def trials_wanted(self) -> dict[str, int]:
        """By the id of each case that decides this for itself."""
        return {
            name: state.wanted
            for name, state in self._states.items()
            if state.planned.measure.repeats == "auto"
        }

    def release(self) -> None:
        """Once it has been asked all. A large run's report needs the memory."""
        self._states.clear()
        del self._queues, self._searches

    def left(self) -> int:
        return sum(state.left for state in self._states.values())

    def seconds_left(self, elapsed: float) -> float | None:
        left = seconds_left(
            list(self._states.values()), self.quarantined, self._isolation == "node"
        )
        return left and min(left, max(0, (self._budget or float("inf")) - elapsed))

    def start(self, elapsed: float) -> list[Assignment]:
        """Takes devices for all that can start now. If nothing runs then, the run is over."""
        started = self._start(elapsed)
        if not (started or self._running or self.paused) and self._searches.move_stranded():
            started = self._start(elapsed)
        while self._stages and not (started or self._running or self.paused):
            self._stages.pop(0)()
            started = self._start(elapsed)
        return started

    def _start(self, elapsed: float) -> list[Assignment]:
        if not self._running or self.paused != self._was_paused:
            self._queues.change_all()
            self._was_paused = set(self.paused)
        started = []
        while self._queues.changed:
            started += self._start_on(*self._queues.take_changed(), elapsed)
        return started

    def _start_on(self, nodes: set[str], partners: set[str], elapsed: float) -> list[Assignment]:
        started, held = [], Taken(self._resources.busy)
        held.add(self._resources.claim_of_nodes(self.paused))
        with_room = self._resources.in_order((nodes | partners) & self._resources.with_room)
        queues = self._queues.touching(with_room)
        # Each queue's turn to start a trial, or else its later turn to hold devices for one.
        turns = [
            (head.priority, False, position)
            for position, (queue, _) in enumerate(queues)
            if (head := self._head(queue, elapsed))
        ]
        heapq.heapify(turns)
        choices: dict[int, Iterator[list[Option]]] = {}
        # Once every device of the changed nodes is taken or held, nothing more can start.
        unfilled = [node for node in with_room if node in nodes]
        while turns and unfilled:
            if not self._resources.has_room(unfilled[-1], held):
                unfilled.pop()
                continue
            priority, is_overdue, position = heapq.heappop(turns)
            queue, options = queues[position]
            if is_overdue:
                # Keep the target that is closest to free, or small trials would starve a wide one.
                claim = min((option.claim for option in options), key=held.clashes)
                held.add(claim)
                if queue.has_choice:
                    self._queues.held.update(self._resources.nodes_under(claim))
                continue
            if position not in choices:
                choices[position] = free_options(options, held, self._used, self._random)
            free = next(choices[position])
            if not free or queue.nodes.isdisjoint(nodes):
                heapq.heappush(turns, (priority + PATIENCE, True, position))
                continue
            pending = take_next(queue, free, partial(self._head, elapsed=elapsed))
            option = least_used(pending.state, free, self._used, self._random)
            started.append(self._assign(pending, option))
            held.add(option.claim)
            if head := self._head(queue, elapsed):
                heapq.heappush(turns, (head.priority, False, position))
        return started

    def finish(self, assignment: Assignment, trial: Trial) -> None:
        pending, claim = self._running.pop(assignment)
        self._resources.give_back(claim)
        self._queues.changed.update(self._resources.nodes_under(claim))
        self.attempts += 1
        if trial.status == "ok":
            for node in trial.nodes:
                self._failures.pop(node, None)
            # What went wrong on one node and right on another was that node's doing.
            if (before := pending.after) and before.status != "ok":
                for node in before.nodes - trial.nodes:
                    if before.fault != "node" or trial.case_id in self._failures[node]:
                        self._failures[node].discard(trial.case_id)
                        self.record_failure(node, before.reason or before.status)
        if trial.disturbed and pending.tries < MAX_ATTEMPTS:
            self._searches.push(replace(pending, attempt=pending.attempt + 1, after=trial))
        else:
            self._take(pending, trial)

    def record_failure(self, node: str, reason: str, case_id: str | None = None) -> None:
        """What a case says of a node counts once, since its image or env may be the cause."""
        self._failures[node].add(case_id or object())
        if len(self._failures[node]) >= MAX_FAILURES_IN_A_ROW:
            self.quarantine(
                node, f"it failed {MAX_FAILURES_IN_A_ROW} times in a row, last with: {reason}"
            )

    def quarantine(self, node: str, reason: str) -> None:
        """Keeps trials off a node for the rest of the run."""
        self.quarantined.setdefault(node, reason)
        self.paused.discard(node)
        self._queues.drop(node)
        for name, state in self._states.items():
            if (
                node in state.pool.node_names
                and state.left
                and not state.pool.targets(self.quarantined)
            ):
                self.stranded[name] = f"{node} was quarantined: {reason}"
                state.closed = True

    def _open_spares(self) -> None:
        for state in spares_to_open(self._states, self._kinds):
            if state.pool.targets(self.quarantined):
                self._open(state)

    def _queue_retests(self) -> None:
        for state, count in retests(self._states, self._kinds):
            for number in range(
                state.retests, count if state.pool.targets(self.quarantined) else 0
            ):
                state.retests += 1
                if state.trial_id(number, "retest") not in state.stored:
                    self._searches.push(
                        PendingTrial(number, self._random.random(), state, "retest")
                    )

    def _restore(self, family: list[CaseState], stored: TrialsOf, retaken: Collection[str]) -> None:
        trials = []
        for state in family:
            attempts = stored(state.planned.id)
            self.attempts += len(attempts)
            for trial in last_attempts([t for t in attempts if t.purpose != "search"]):
                trials.append((state, trial))
                state.stored.add(trial.id)
                if trial.purpose == "timing":
                    state.want(trial.number + 1)
        for state, trial in trials:
            pending = PendingTrial(trial.number, 0, state, trial.purpose, trial.attempt)
            if trial.status in retaken:
                again = replace(pending, attempt=trial.attempt + 1, earlier_attempts=trial.attempt)
                self._searches.push(again)
            elif trial.disturbed and trial.attempt < MAX_ATTEMPTS:
                self._searches.push(replace(pending, attempt=trial.attempt + 1))
            else:
                self._take(pending, trial)

    def _take(self, pending: PendingTrial, trial: Trial) -> None:
        state = pending.state
        # A model's error is tried once on another node, in case that it is this node's.
        doubtful = trial.status in ("failed", "timeout") and pending.tries == 1
        doubtful = doubtful and bool(state.pool.targets(trial.nodes | self.quarantined.keys()))
        if doubtful or (trial.status == "lost" and pending.tries < MAX_ATTEMPTS):
            self._searches.push(
                replace(pending, attempt=pending.attempt + 1, after=trial), trial.nodes
            )
            return
        self.done += 1
        if trial.purpose == "search":
            self._searches.add(state, trial)
            return
        for other in self._searches.restarted_by(state, trial):
            self._offer(other)
        if state.add(trial):
            self._offer(state)
        larger = None if state.is_void(trial) else state.larger
        while larger and trial.status == "out_of_memory" and trial.purpose == "timing":
            larger.closed, larger = True, larger.larger
        if larger:
            self._open(larger)

    def _open(self, state: CaseState) -> None:
        if not state.opened:
            state.opened = True
            self._offer(state)
            if state.planned.case.profile and state.trial_id(0, "profile") not in state.stored:
                self._searches.push(PendingTrial(1, self._random.random(), state, "profile"))

    def _offer(self, state: CaseState) -> None:
        """Queues a case's next trial. The one after is queued when this one starts."""
        if (number := state.next_number()) is not None:
            # Long loads go first: all nodes then take theirs at once, and start them cold.
            lot = self._random.random() - bool(state.planned.case.duration)
            self._searches.push(PendingTrial(number, lot, state))

    def _head(self, queue: TrialQueue, elapsed: float) -> PendingTrial | None:
        """The queue's first pending trial that is still wanted and would end within the budget."""
        while queue.waiting:
            state = queue.waiting[0].state
            if not state.closed:
                if self._budget is None or elapsed + (state.usual_seconds or 0) <= self._budget:
                    return queue.waiting[0]
                self.out_of_budget = state.closed = True
            heapq.heappop(queue.waiting)
            self._queues.change(queue)  # it may have held devices
        return None

    def _assign(self, pending: PendingTrial, option: Option) -> Assignment:
        state, is_timing = pending.state, pending.purpose == "timing"
        target, claim, used = option
        self._resources.take(claim)
        state.uses[used] += 1
        self._used.add(used)
        if is_timing and pending.attempt == 1:
            self._offer(state)
        number, batch = pending.round, state.search.batch if state.search else None
        if state.search and pending.purpose == "search":
            number, batch = state.search.count, state.search.next_batch
        name = state.trial_id(number, pending.purpose)
        assignment = Assignment(
            name, state.planned, number, pending.purpose, pending.attempt, target, batch
        )
        self._running[assignment] = (pending, claim)
        return assignment
