"""The trials that wait, in one lane for each set of targets that will do for them."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.planning.board import Board
from orchestrator.planning.pools import Pool, Target
from orchestrator.planning.series import Series
from orchestrator.records.hardware import unit_of
from orchestrator.records.trial import Purpose, Trial


class Option(NamedTuple):
    target: Target
    # On the board.
    claim: int
    # Its GPUs, or else its nodes.
    name: str


@dataclass(order=True, frozen=True)
class Ticket:
    round: int
    lot: float
    series: Series = field(compare=False)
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
    def place(self) -> float:
        """In the shuffled order of the whole run, counted in rounds."""
        return self.round + self.lot


@dataclass(eq=False)
class Lane:
    targets: int = 0
    # A heap.
    tickets: list[Ticket] = field(default_factory=list)


class Lanes:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._lanes: dict[tuple[Pool, frozenset[str]], Lane] = {}
        self._by_node: dict[str, dict[Lane, list[Option]]] = defaultdict(dict)
        self._gone: set[str] = set()

    def queue(self, ticket: Ticket, avoid: frozenset[str] = frozenset()) -> None:
        """The nodes to `avoid` are used only if there are no others."""
        key = (ticket.series.pool, avoid)
        if key not in self._lanes:
            self._lanes[key] = Lane()
            self._lay(*key)
        heapq.heappush(self._lanes[key].tickets, ticket)

    def drop(self, node: str) -> None:
        self._gone.add(node)
        self._by_node.clear()
        for key in self._lanes:
            self._lay(*key)

    def reaching(self, nodes: Iterable[str]) -> list[tuple[Lane, list[Option]]]:
        """Each lane that has tickets, with its targets that touch these nodes."""
        found: dict[Lane, list[Option]] = defaultdict(list)
        for node in nodes:
            for lane, options in self._by_node[node].items():
                if lane.tickets:
                    found[lane] += options
        return list(found.items())

    def _lay(self, pool: Pool, avoid: frozenset[str]) -> None:
        lane = self._lanes[pool, avoid]
        targets = pool.targets(avoid | self._gone) or pool.targets(self._gone)
        lane.targets = len(targets)
        for target in targets:
            option = Option(target, self._board.claim_of(target), unit_of(target))
            for seat in target:
                self._by_node[seat.node].setdefault(lane, []).append(option)
