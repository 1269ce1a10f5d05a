"""Groups results by size, and finds the batch size at which a case is fastest."""

from collections import defaultdict
from dataclasses import replace
from operator import itemgetter

from orchestrator.records.result import Result


def size_families(results: list[Result]) -> list[list[Result]]:
    """Results that differ only in size, smallest first."""
    families = defaultdict(list)
    for result in results:
        place = result.run, result.hardware, result.node, result.gpus and tuple(result.gpus)
        families[place, result.measure.sync, result.split_key()[0]].append(result)
    return [sorted(family, key=lambda result: result.size or 0) for family in families.values()]


def batch_families(by_size: list[list[Result]]) -> list[list[Result]]:
    """Those families, where users may choose the size. Any other result is a family of its own."""
    families = []
    for family in by_size:
        families += (
            [family] if family[0].workload.size_is_batch else [[result] for result in family]
        )
    return families


def answers_in_time(result: Result, max_latency_ms: float | None) -> bool:
    """The limit holds where somebody waits, at the 99th percentile."""
    if max_latency_ms and result.workload.has_latency and result.latency_ms:
        return result.latency_ms.p99 <= max_latency_ms
    return True


def best_batch(family: list[Result], max_latency_ms: float | None = None) -> Result:
    """If none meets the limit, the result says so."""
    speeds = [(speed.mean, result) for result in family if (speed := result.speed)]
    quick = (
        [item for item in speeds if answers_in_time(item[1], max_latency_ms)]
        if max_latency_ms
        else speeds
    )
    if quick:
        return max(quick, key=itemgetter(0))[1]
    if not speeds:
        return family[0]
    reason = f"no batch size answers within {max_latency_ms:g} ms"
    return replace(speeds[0][1], status="skipped", reason=reason, metrics={})
