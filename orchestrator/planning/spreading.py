"""Spreads each case's trials over its targets, so that a result speaks for all of them."""

import heapq
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from orchestrator.planning.case_state import CaseState
from orchestrator.planning.queues import Option, PendingTrial, TrialQueue
from orchestrator.planning.resources import Taken

LOOK_AHEAD = 8
# The most free targets that a trial chooses from, or filling a cluster would take quadratic time.
MAX_CHOICES = 64


def cover_every_target(states: Iterable[CaseState]) -> None:
    """Where a pool has more targets than trials, `auto` gives the idle ones a trial too."""
    by_pool = defaultdict(list)
    for state in states:
        by_pool[state.pool].append(state)
    for pool, members in by_pool.items():
        targets = len(pool.targets())
        for state in members:
            state.insist_on(math.ceil(targets / len(members)))


def free_options(
    options: list[Option], held: Taken, used: set[str], draw: random.Random
) -> Iterator[list[Option]]:
    """Yields those that are still free, again and again. `held` must not shrink in between.

    Of very many it gives a random few, beginning with those that the run has not `used`.
    """
    if len(options) > MAX_CHOICES:
        options = sorted(options, key=lambda option: (option.name in used, draw.random()))
    unseen, free = iter(options), list[Option]()
    while True:
        left = (one for one in itertools.chain(free, unseen) if not held.clashes(one.claim))
        free = list(itertools.islice(left, MAX_CHOICES))
        yield free


def least_used(state: CaseState, free: list[Option], used: set[str], draw: random.Random) -> Option:
    """By this case. Among equals, one that the run has not `used` at all."""
    options = [option for option in free if option.name not in used] or free
    fewest = min(state.uses[option.name] for option in options)
    return draw.choice([option for option in options if state.uses[option.name] == fewest])


def take_next(
    queue: TrialQueue, free: list[Option], head: Callable[[TrialQueue], PendingTrial | None]
) -> PendingTrial:
    """Of the first few pending trials, one whose case has not run on a free target yet."""
    passed: list[PendingTrial] = []
    while len(passed) < LOOK_AHEAD and head(queue):
        passed.append(heapq.heappop(queue.waiting))
        uses = passed[-1].state.uses
        if len(uses) >= queue.targets or any(option.name not in uses for option in free):
            break
    else:
        passed.reverse()
    chosen = passed.pop()
    for pending in passed:
        heapq.heappush(queue.waiting, pending)
    return chosen
