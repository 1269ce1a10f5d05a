"""Estimates how long a run has left."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean

from orchestrator.planning.case_state import CaseState
from orchestrator.planning.pools import Pool


def seconds_left(
    states: list[CaseState], without: Collection[str], one_per_node: bool
) -> float | None:
    """The work that is left for the busiest device, going by the trials so far."""
    known = [state.usual_seconds for state in states if state.usual_seconds]
    if not known:
        return None
    usual = fmean(known)
    work: dict[Pool, float] = defaultdict(float)
    for state in states:
        work[state.pool] += state.left * (state.usual_seconds or usual)
    whole: dict[str, float] = defaultdict(float)
    on_gpus: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for pool, seconds in work.items():
        targets = pool.targets(without)
        for allocation in (allocation for target in targets for allocation in target):
            takes_node = one_per_node or pool.is_exclusive or not allocation.gpus
            whole[allocation.node] += seconds / len(targets) if takes_node else 0
            for gpu in () if takes_node else allocation.gpus:
                on_gpus[allocation.node][gpu] += seconds / len(targets)
    return max(
        (exclusive + max(on_gpus[node].values(), default=0) for node, exclusive in whole.items()),
        default=0,
    )
