"""What is measured when all else is done: more pairs where a link is in doubt, and outliers."""

import math
from collections import Counter
from collections.abc import Iterator

from orchestrator.analysis.outliers import is_node_pair, outliers
from orchestrator.analysis.peers import Outlier
from orchestrator.planning.case_state import CaseState
from orchestrator.records.kinds import Traits

RETESTS = 3
# For each node in doubt.
MORE_PARTNERS = 2


def _outliers(states: dict[str, CaseState], kinds: dict[str, Traits]) -> Iterator[Outlier]:
    speeds = {name: state.speeds for name, state in states.items() if not state.failure}
    return outliers([state.planned for state in states.values()], speeds, kinds)


def spares_to_open(states: dict[str, CaseState], kinds: dict[str, Traits]) -> list[CaseState]:
    """With partners that are not in doubt themselves, and as many different ones as there are."""
    spares = [state for state in states.values() if state.planned.is_spare]
    if not spares:
        return []
    bad = [states[name] for outlier in _outliers(states, kinds) for name in outlier.slow_pairs]
    bad += [state for state in states.values() if state.failure and is_node_pair(state.planned)]
    doubtful = {n for state in bad if not state.planned.is_spare for n in state.pool.node_names}
    pairs = dict.fromkeys(tuple(state.pool.node_names) for state in spares)
    chosen = {tuple(state.pool.node_names) for state in spares if state.opened}
    uses = Counter(name for pair in chosen for name in pair)
    for node in sorted(doubtful):
        own = [pair for pair in pairs if node in pair and pair not in chosen]
        own.sort(key=lambda pair: (len(doubtful.intersection(pair)), sum(uses[n] for n in pair)))
        for pair in own[: max(0, MORE_PARTNERS - uses[node])]:
            chosen.add(pair)
            uses.update(pair)
    return [state for state in spares if tuple(state.pool.node_names) in chosen]


def retests(
    states: dict[str, CaseState], kinds: dict[str, Traits]
) -> Iterator[tuple[CaseState, int]]:
    """Each case that shows an outlier, with its number of fresh trials. A long load has none."""
    for outlier in _outliers(states, kinds):
        for name in outlier.usual:
            if not states[name].planned.case.duration:
                yield states[name], math.ceil(RETESTS / len(outlier.usual))
