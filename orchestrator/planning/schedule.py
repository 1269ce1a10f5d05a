"""Decides which trial runs next and where, and what is taken again.

Trials go in rounds, shuffled within each, so that heat and drift do not land on one case.
Rounds are priorities: nothing waits for a round to end.
"""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from orchestrator.analysis.outliers import outliers
from orchestrator.planning.board import Board
from orchestrator.planning.forecast import seconds_left
from orchestrator.planning.lanes import Lane, Lanes, Option, Ticket
from orchestrator.planning.plan import Plan
from orchestrator.planning.pools import Target
from orchestrator.planning.series import Series
from orchestrator.records.run import Ending, PlannedCase
from orchestrator.records.trial import (
    ERRORS,
    MOST_ATTEMPTS,
    Purpose,
    Trial,
    TrialsOf,
    last_attempts,
)
from orchestrator.spec.job import Isolation

# Faults in a row that are a node's own, after which it is set aside.
MOST_STRIKES = 3
RETESTS = 3
LOOK_AHEAD = 8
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
        self.set_aside: dict[str, str] = {}
        self.stranded: dict[str, str] = {}
        # Nodes that take no trial for now.
        self.paused: set[str] = set()
        self._budget, self._isolation = budget, isolation
        self._random = random.Random(seed)
        self._board = Board(plan.nodes, isolation)
        self._running: dict[Assignment, tuple[Ticket, int]] = {}
        self._lanes = Lanes(self._board)
        self._kinds, self._retested = plan.kinds, False
        self._strikes: dict[str, set[object]] = defaultdict(set)
        self._used: set[str] = set()
        self._series = {
            case.id: Series(case, plan.pools[case.id])
            for case in plan.cases
            if case.id in plan.pools
        }
        self._reach_every_target()
        families = defaultdict(list)
        for series in self._series.values():
            series.insist_on((wanted or {}).get(series.planned.id, 0))
            families[series.planned.family()].append(series)
        for family in families.values():
            family.sort(key=lambda series: series.planned.case.global_batch_size or 0)
            for smaller, larger in itertools.pairwise(family):
                smaller.larger = larger
            self._restore(family, stored, retaken)
            self._open(family[0])

    @property
    def running(self) -> list[Assignment]:
        return list(self._running)

    def ending(self) -> Ending:
        """Once nothing more can start."""
        if self.stranded or any(series.failure in ERRORS for series in self._series.values()):
            return "incomplete"
        return "budget" if self.out_of_budget else "complete"

    def trials_wanted(self) -> dict[str, int]:
        """By the id of each case that decides this for itself."""
        return {
            name: series.wanted
            for name, series in self._series.items()
            if series.planned.measure.repeats == "auto"
        }

    def left(self) -> int:
        return sum(series.left for series in self._series.values())

    def seconds_left(self, elapsed: float) -> float | None:
        left = seconds_left(list(self._series.values()), self.set_aside, self._isolation == "node")
        return left and min(left, max(0, (self._budget or float("inf")) - elapsed))

    def start(self, elapsed: float) -> list[Assignment]:
        """Takes devices for all that can start now. If nothing runs then, the run is over."""
        started = self._start(elapsed)
        if not (started or self._running or self.paused or self._retested):
            self._queue_retests()
            started = self._start(elapsed)
        return started

    def _start(self, elapsed: float) -> list[Assignment]:
        started = []
        held = self._board.busy | self._board.claim_of_nodes(self.paused)
        lanes = self._lanes.reaching(self._board.with_room())
        # Each lane's turn to start a trial, or else its later turn to hold devices for one.
        turns = [
            (head.place, False, position)
            for position, (lane, _) in enumerate(lanes)
            if (head := self._head(lane, elapsed))
        ]
        heapq.heapify(turns)
        while turns:
            place, is_overdue, position = heapq.heappop(turns)
            lane, options = lanes[position]
            if is_overdue:
                # Keep the target that is closest to free, or small trials would starve a wide one.
                held |= min((one.claim for one in options), key=lambda c: (c & held).bit_count())
            elif free := [option for option in options if not option.claim & held]:
                ticket = self._next_for(lane, free, elapsed)
                option = self._least_used(ticket.series, free)
                started.append(self._assign(ticket, option))
                held |= option.claim
                if head := self._head(lane, elapsed):
                    heapq.heappush(turns, (head.place, False, position))
            else:
                heapq.heappush(turns, (place + PATIENCE, True, position))
        return started

    def finish(self, assignment: Assignment, trial: Trial) -> None:
        ticket, claim = self._running.pop(assignment)
        self._board.busy &= ~claim
        self.attempts += 1
        if trial.status == "ok":
            for node in trial.nodes:
                self._strikes.pop(node, None)
            # What went wrong on one node and right on another was that node's doing.
            if (before := ticket.after) and before.status != "ok":
                for node in before.nodes - trial.nodes:
                    if before.fault != "node" or trial.case_id in self._strikes[node]:
                        self._strikes[node].discard(trial.case_id)
                        self.strike(node, before.reason or before.status)
        if trial.disturbed and ticket.tries < MOST_ATTEMPTS:
            self._lanes.queue(replace(ticket, attempt=ticket.attempt + 1, after=trial))
        else:
            self._take(ticket, trial)

    def strike(self, node: str, reason: str, case_id: str | None = None) -> None:
        """What a case says of a node counts once, since its image or env may be the cause."""
        self._strikes[node].add(case_id or object())
        if len(self._strikes[node]) >= MOST_STRIKES:
            self.drop(node, f"it failed {MOST_STRIKES} times in a row, last with: {reason}")

    def drop(self, node: str, reason: str) -> None:
        """Sets a node aside for the rest of the run."""
        self.set_aside.setdefault(node, reason)
        self.paused.discard(node)
        self._lanes.drop(node)
        for name, series in self._series.items():
            if (
                node in series.pool.node_names
                and series.left
                and not series.pool.targets(self.set_aside)
            ):
                self.stranded[name] = f"{node} was set aside: {reason}"
                series.closed = True

    def _reach_every_target(self) -> None:
        """Where a pool has more targets than trials, `auto` gives the idle ones a trial too."""
        by_pool = defaultdict(list)
        for series in self._series.values():
            by_pool[series.pool].append(series)
        for pool, members in by_pool.items():
            targets = len(pool.targets())
            for series in members:
                series.insist_on(math.ceil(targets / len(members)))

    def _least_used(self, series: Series, free: list[Option]) -> Option:
        """By this case. Among equals, one that the run has not used at all."""
        options = [one for one in free if one.name not in self._used] or free
        fewest = min(series.uses[one.name] for one in options)
        return self._random.choice([one for one in options if series.uses[one.name] == fewest])

    def _next_for(self, lane: Lane, free: list[Option], elapsed: float) -> Ticket:
        """Of the first few tickets, one whose case has not run on a free target yet."""
        passed: list[Ticket] = []
        while len(passed) < LOOK_AHEAD and self._head(lane, elapsed):
            passed.append(heapq.heappop(lane.tickets))
            uses = passed[-1].series.uses
            if len(uses) >= lane.targets or any(one.name not in uses for one in free):
                break
        else:
            passed.reverse()
        chosen = passed.pop()
        for ticket in passed:
            heapq.heappush(lane.tickets, ticket)
        return chosen

    def _queue_retests(self) -> None:
        """When all else is done, what looks slower than its peers is measured again."""
        self._retested = True
        speeds = {name: one.values for name, one in self._series.items() if not one.failure}
        for outlier in outliers(
            [one.planned for one in self._series.values()], speeds, self._kinds
        ):
            series = self._series[outlier.id]
            if not series.pool.targets(self.set_aside):
                continue
            for number in range(series.retests, min(RETESTS, series.wanted)):
                series.retests += 1
                if series.trial_id(number, "retest") not in series.stored:
                    self._lanes.queue(Ticket(number, self._random.random(), series, "retest"))

    def _restore(self, family: list[Series], stored: TrialsOf, retaken: Collection[str]) -> None:
        trials = []
        for series in family:
            attempts = stored(series.planned.id)
            self.attempts += len(attempts)
            for trial in last_attempts(attempts):
                trials.append((series, trial))
                series.stored.add(trial.id)
                if trial.purpose == "timing":
                    series.want(trial.number + 1)
        for series, trial in trials:
            ticket = Ticket(trial.number, 0, series, trial.purpose, trial.attempt)
            if trial.status in retaken:
                again = replace(ticket, attempt=trial.attempt + 1, earlier_attempts=trial.attempt)
                self._lanes.queue(again)
            elif trial.disturbed and trial.attempt < MOST_ATTEMPTS:
                self._lanes.queue(replace(ticket, attempt=trial.attempt + 1))
            else:
                self._take(ticket, trial)

    def _take(self, ticket: Ticket, trial: Trial) -> None:
        series = ticket.series
        # A model's error is tried once on another node, in case that it is this node's.
        doubtful = trial.status in ("failed", "timeout") and ticket.tries == 1
        doubtful = doubtful and bool(series.pool.targets(trial.nodes | self.set_aside.keys()))
        if doubtful or (trial.status == "lost" and ticket.tries < MOST_ATTEMPTS):
            self._lanes.queue(replace(ticket, attempt=ticket.attempt + 1, after=trial), trial.nodes)
            return
        self.done += 1
        if series.add(trial):
            self._offer(series)
        larger = series.larger
        while larger and trial.status == "out_of_memory" and trial.purpose == "timing":
            larger.closed, larger = True, larger.larger
        if larger:
            self._open(larger)

    def _open(self, series: Series) -> None:
        if not series.opened:
            series.opened = True
            self._offer(series)
            if series.planned.case.profile and series.trial_id(0, "profile") not in series.stored:
                self._lanes.queue(Ticket(1, self._random.random(), series, "profile"))

    def _offer(self, series: Series) -> None:
        """Queues a case's next trial. The one after is queued when this one starts."""
        if (number := series.next_number()) is not None:
            self._lanes.queue(Ticket(number, self._random.random(), series))

    def _head(self, lane: Lane, elapsed: float) -> Ticket | None:
        """The lane's first ticket that is still wanted and would end within the budget."""
        while lane.tickets:
            series = lane.tickets[0].series
            if not series.closed:
                if self._budget is None or elapsed + (series.usual_seconds or 0) <= self._budget:
                    return lane.tickets[0]
                self.out_of_budget = series.closed = True
            heapq.heappop(lane.tickets)
        return None

    def _assign(self, ticket: Ticket, option: Option) -> Assignment:
        series, is_timing = ticket.series, ticket.purpose == "timing"
        target, claim, unit = option
        self._board.busy |= claim
        series.uses[unit] += 1
        self._used.add(unit)
        if is_timing and ticket.attempt == 1:
            self._offer(series)
        name = series.trial_id(ticket.round, ticket.purpose)
        assignment = Assignment(
            name, series.planned, ticket.round, ticket.purpose, ticket.attempt, target
        )
        self._running[assignment] = (ticket, claim)
        return assignment
