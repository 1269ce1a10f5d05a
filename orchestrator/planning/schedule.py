"""Decides which trial runs next, and where.

Trials go in rounds, shuffled within each, so that heat and drift do not land on one case.
Rounds are priorities: nothing waits for a round to end.
"""

import heapq
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean

from orchestrator.analysis.intervals import trials_wanted
from orchestrator.planning.board import Board
from orchestrator.planning.plan import Plan, Pool, Target
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Purpose, Trial
from orchestrator.spec.job import Isolation

MOST_ATTEMPTS = 3


@dataclass(eq=False)
class _Series:
    """One case's trials so far."""

    planned: PlannedCase
    lane: "_Lane"
    wanted: int
    offered: int = 0
    ended: int = 0
    closed: bool = False
    values: dict[int, float] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    uses: Counter[int] = field(default_factory=Counter)
    # The next batch size up, which waits to hear that this one fits in memory.
    larger: "_Series | None" = None

    @property
    def left(self) -> int:
        return 0 if self.closed else self.wanted + self.planned.case.profile - self.ended


@dataclass(order=True)
class _Ticket:
    round: int
    lot: float
    series: _Series = field(compare=False)
    purpose: Purpose = field(compare=False, default="timing")
    attempt: int = field(compare=False, default=1)


@dataclass(eq=False)
class _Lane:
    """The tickets that wait for one pool's targets."""

    targets: list[tuple[Target, int]]
    tickets: list[_Ticket] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Assignment:
    planned: PlannedCase
    number: int
    purpose: Purpose
    attempt: int
    target: Target

    @property
    def id(self) -> str:
        return f"{self.planned.id}-{'profile' if self.purpose == 'profile' else self.number + 1}"


class Schedule:
    def __init__(self, plan: Plan, isolation: Isolation, budget: float | None, seed: int) -> None:
        self.out_of_budget = False
        self.done = 0
        self._budget = budget
        self._random = random.Random(seed)
        self._board = Board(plan.nodes, isolation)
        self._running: dict[Assignment, tuple[_Ticket, int]] = {}
        self._series: list[_Series] = []
        lanes: dict[Pool, _Lane] = {}
        families = defaultdict(list)
        for planned in plan.cases:
            if pool := plan.pools.get(planned.id):
                if pool not in lanes:
                    lanes[pool] = _Lane([(one, self._board.claim_of(one)) for one in pool.targets])
                self._series.append(
                    _Series(planned, lanes[pool], trials_wanted([], planned.measure))
                )
                families[planned.family()].append(self._series[-1])
        self._lanes = list(lanes.values())
        for family in families.values():
            family.sort(key=lambda series: series.planned.case.global_batch_size or 0)
            for smaller, larger in itertools.pairwise(family):
                smaller.larger = larger
            self._open(family[0])

    @property
    def running(self) -> list[Assignment]:
        return list(self._running)

    def start(self, elapsed: float) -> list[Assignment]:
        """Takes devices for all that can start now. If nothing runs then, the run is over."""
        started = []
        held = self._board.busy
        heads = [
            (head, n) for n, lane in enumerate(self._lanes) if (head := self._head(lane, elapsed))
        ]
        heapq.heapify(heads)
        while heads:
            ticket, position = heapq.heappop(heads)
            lane, uses = self._lanes[position], ticket.series.uses
            free = [index for index, (_, claim) in enumerate(lane.targets) if not claim & held]
            if not free:
                # Keep the target that is closest to free, or small trials would starve a wide one.
                held |= min((c for _, c in lane.targets), key=lambda c: (c & held).bit_count())
                continue
            fewest = min(uses[index] for index in free)
            index = self._random.choice([index for index in free if uses[index] == fewest])
            started.append(self._assign(heapq.heappop(lane.tickets), index))
            held |= self._board.busy
            if head := self._head(lane, elapsed):
                heapq.heappush(heads, (head, position))
        return started

    def finish(self, assignment: Assignment, trial: Trial) -> None:
        status, seconds = trial.status, trial.wall_seconds
        throughput = trial.timing.throughput if trial.timing else None
        ticket, claim = self._running.pop(assignment)
        self._board.busy &= ~claim
        series = ticket.series
        if status == "lost" and ticket.attempt < MOST_ATTEMPTS:
            again = _Ticket(ticket.round, ticket.lot, series, ticket.purpose, ticket.attempt + 1)
            heapq.heappush(series.lane.tickets, again)
            return
        self.done += 1
        series.ended += 1
        series.seconds.append(seconds)
        series.closed |= status != "ok"
        if throughput is not None:
            series.values[ticket.round] = throughput
        if not series.closed and len(series.values) == series.wanted and throughput is not None:
            values = [value for _, value in sorted(series.values.items())]
            series.wanted = trials_wanted(values, series.planned.measure)
            self._offer(series)

        larger = series.larger
        while larger and status == "out_of_memory":
            larger.closed, larger = True, larger.larger
        if larger and not larger.offered:
            self._open(larger)

    def left(self) -> int:
        return sum(series.left for series in self._series)

    def seconds_left(self, elapsed: float) -> float | None:
        """The work that is left for the busiest device, going by the trials so far."""
        means = {series: fmean(series.seconds) for series in self._series if series.seconds}
        if not means:
            return None
        usual = fmean(means.values())
        work: dict[_Lane, float] = defaultdict(float)
        for series in self._series:
            work[series.lane] += series.left * means.get(series, usual)
        load: dict[tuple[str, str], float] = defaultdict(float)
        for lane, seconds in work.items():
            for target, _ in lane.targets:
                for device in ((s.node, gpu) for s in target for gpu in s.gpus or ("cpu",)):
                    load[device] += seconds / len(lane.targets)
        busiest = max(
            (
                load.get((node, "cpu"), 0) * (part != "cpu") + own
                for (node, part), own in load.items()
            ),
            default=0,
        )
        return busiest if self._budget is None else min(busiest, max(0, self._budget - elapsed))

    def _open(self, series: _Series) -> None:
        self._offer(series)
        if series.planned.case.profile:
            ticket = _Ticket(1, self._random.random(), series, "profile")
            heapq.heappush(series.lane.tickets, ticket)

    def _offer(self, series: _Series) -> None:
        """Queues a case's next trial. The one after is queued when this one starts."""
        if series.offered < series.wanted:
            ticket = _Ticket(series.offered, self._random.random(), series)
            heapq.heappush(series.lane.tickets, ticket)
            series.offered += 1

    def _head(self, lane: _Lane, elapsed: float) -> _Ticket | None:
        """The lane's first ticket that is still wanted and would end within the budget."""
        while lane.tickets:
            series = lane.tickets[0].series
            if not series.closed:
                expected = fmean(series.seconds) if series.seconds else 0
                if self._budget is None or elapsed + expected <= self._budget:
                    return lane.tickets[0]
                self.out_of_budget = series.closed = True
            heapq.heappop(lane.tickets)
        return None

    def _assign(self, ticket: _Ticket, index: int) -> Assignment:
        series = ticket.series
        target, claim = series.lane.targets[index]
        self._board.busy |= claim
        if ticket.purpose == "timing":
            series.uses[index] += 1
            if ticket.attempt == 1:
                self._offer(series)
        assignment = Assignment(
            series.planned, ticket.round, ticket.purpose, ticket.attempt, target
        )
        self._running[assignment] = (ticket, claim)
        return assignment
