"""Runs each search for a batch ahead of its cases' trials, which wait for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from orchestrator.planning.case_state import CaseState
from orchestrator.planning.queues import PendingTrial, TrialQueues
from orchestrator.planning.search_state import SearchState
from orchestrator.records.trial import Trial, TrialsOf, last_attempts


class Searches:
    def __init__(
        self,
        states: Iterable[CaseState],
        queues: TrialQueues,
        stored: TrialsOf,
        retaken: Collection[str],
    ) -> None:
        self._queues = queues
        self._cases: dict[SearchState, list[CaseState]] = defaultdict(list)
        self._waiting: dict[SearchState, list[PendingTrial]] = defaultdict(list)
        shared: dict[object, SearchState] = {}
        for state in states:
            if limits := state.planned.search:
                key = state.planned.hardware, state.planned.case.key(), state.planned.measure
                state.search = shared.setdefault(key, SearchState(limits))
                self._cases[state.search].append(state)
        for search, cases in self._cases.items():
            attempts = [attempt for state in cases for attempt in stored(state.planned.id)]
            search.restore(last_attempts(attempts), retaken)

    def push(self, pending: PendingTrial, avoid: frozenset[str] = frozenset()) -> None:
        """Queues any trial, or holds it until its batch is known."""
        search = pending.state.search
        if not search or search.batch or pending.purpose == "search":
            self._queues.push(pending, avoid)
            return
        if not self._waiting[search]:
            self._queue_next(pending.state)
        self._waiting[search].append(pending)

    def add(self, state: CaseState, trial: Trial) -> None:
        assert state.search
        state.search.add(trial)
        if state.search.batch is None:
            self._queue_next(state)
            return
        for pending in self._waiting.pop(state.search):
            self._queues.push(pending)

    def restarted_by(self, state: CaseState, trial: Trial) -> list[CaseState]:
        """The cases that need their trials anew, because this one did not fit at the batch."""
        if not (state.search and trial.purpose == "timing" and state.search.backs_off_after(trial)):
            return []
        for other in self._cases[state.search]:
            other.forget_figures()
        return [other for other in self._cases[state.search] if other.opened]

    def move_stranded(self) -> bool:
        """With nothing running, a search that is not over has lost its node. Another takes it."""
        heirs = [
            next((pending.state for pending in waiting if not pending.state.closed), None)
            for waiting in self._waiting.values()
        ]
        for state in filter(None, heirs):
            self._queue_next(state)
        return any(heirs)

    def _queue_next(self, state: CaseState) -> None:
        self._queues.push(PendingTrial(0, 0, state, "search"))
