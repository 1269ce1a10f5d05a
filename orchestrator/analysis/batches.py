"""Finds the batch size at which a case is fastest."""

from collections import defaultdict

from orchestrator.records.result import Result
from orchestrator.spec.case import BATCH_KEYS


def batch_families(results: list[Result]) -> list[list[Result]]:
    """Results that differ only in batch size, smallest first."""
    families = defaultdict(list)
    for one in results:
        case = one.case.key(*BATCH_KEYS)
        families[one.run, one.hardware, one.node, str(one.gpus), one.measure.sync, case].append(one)
    return [
        sorted(own, key=lambda one: one.case.global_batch_size or 0) for own in families.values()
    ]


def best_batch(family: list[Result], max_latency_ms: float | None = None) -> Result:
    """The limit holds for inference, at the 99th percentile. If nothing meets it, says so."""
    measured = [one for one in family if one.speed]
    quick = [
        one
        for one in measured
        if not (max_latency_ms and one.case.serves and one.latency_ms)
        or one.latency_ms.p99 <= max_latency_ms
    ]
    if quick:
        return max(quick, key=lambda one: one.speed.mean if one.speed else 0)
    if not measured:
        return family[0]
    reason = f"no batch size answers within {max_latency_ms:g} ms"
    return measured[0].model_copy(
        update={"status": "skipped", "reason": reason, "throughput": None}
    )
