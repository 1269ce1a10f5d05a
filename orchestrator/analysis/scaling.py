"""How well a case uses more devices, against the same case on one."""

from orchestrator.analysis.intervals import ratio
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Estimate, Result, Scaling
from orchestrator.spec.case import BATCH_KEYS, Case

_WIDTH_KEYS = ("device_count", "nodes", "kvstore", *BATCH_KEYS)


def width(case: Case) -> int:
    """GPUs, or else nodes: more CPU contexts only divide the same cores."""
    return (case.devices or 1) if case.device == "gpu" or case.nodes == "all" else case.nodes


def with_scaling(results: list[Result]) -> list[Result]:
    """Weak scaling keeps each device's batch, and strong scaling the global one."""

    def key(result: Result, batch: float) -> object:
        case = result.case
        software = [result.conditions.get(key) for key in ("image or lock", "driver", "model file")]
        place = result.run, result.hardware, nodes_in(result.node)[0]
        contexts = case.device_count if case.device == "cpu" else None
        return *place, *software, result.measure.sync, contexts, case.key(*_WIDTH_KEYS), batch

    measured = [(result, result.throughput) for result in results if result.throughput]
    wide = [(result, speed) for result, speed in measured if width(result.case) > 1]
    if not wide:
        return results
    single: dict[object, Estimate] = {}
    for result, speed in measured:
        if width(result.case) == 1:
            single.setdefault(key(result, result.case.global_batch_size or 0), speed)
    found: dict[str, list[Scaling]] = {}
    for result, speed in wide:
        total, count = result.case.global_batch_size or 0, width(result.case)
        for kind, batch in (("weak", total / count), ("strong", total)):
            if one := single.get(key(result, batch)):
                efficiency = ratio(speed, one).times(1 / count)
                found.setdefault(result.id, []).append(Scaling(kind=kind, efficiency=efficiency))
    return [
        one
        if one.scaling == (own := found.get(one.id))
        else one.model_copy(update={"scaling": own})
        for one in results
    ]
