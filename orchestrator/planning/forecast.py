"""Estimates how long a run has left."""

from collections import defaultdict
from collections.abc import Collection
from statistics import fmean

from orchestrator.planning.pools import Pool
from orchestrator.planning.series import Series


def seconds_left(
    all_series: list[Series], without: Collection[str], one_per_node: bool
) -> float | None:
    """The work that is left for the busiest device, going by the trials so far."""
    known = [series.usual_seconds for series in all_series if series.usual_seconds]
    if not known:
        return None
    usual = fmean(known)
    work: dict[Pool, float] = defaultdict(float)
    for series in all_series:
        work[series.pool] += series.left * (series.usual_seconds or usual)
    whole: dict[str, float] = defaultdict(float)
    on_gpus: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for pool, seconds in work.items():
        targets = pool.targets(without)
        for seat in (seat for target in targets for seat in target):
            whole[seat.node] += seconds / len(targets) * (one_per_node or not seat.gpus)
            for gpu in () if one_per_node else seat.gpus:
                on_gpus[seat.node][gpu] += seconds / len(targets)
    return max(
        (own + max(on_gpus[node].values(), default=0) for node, own in whole.items()), default=0
    )
