"""How well a case uses more devices, against the same case on one."""

from orchestrator.analysis.rankings import ratio
from orchestrator.records.result import Estimate, Result, Scaling

_WIDTH_KEYS = ("device_count", "nodes", "kvstore", "batch_size", "global_batch_size")


def with_scaling(results: list[Result]) -> list[Result]:
    """Weak scaling keeps each device's batch, and strong scaling the global one."""

    def key(result: Result, batch: int | None) -> object:
        software = [result.conditions.get(key) for key in ("image or lock", "driver", "model file")]
        place = result.run, result.hardware, result.node, result.measure.sync
        return *place, *software, result.case.key(*_WIDTH_KEYS), batch

    measured = [(result, result.throughput) for result in results if result.throughput]
    if all(result.case.devices == 1 for result, _ in measured):
        return results
    single: dict[object, Estimate] = {}
    for result, speed in measured:
        if result.case.devices == 1:
            single.setdefault(key(result, result.case.batch_size), speed)
    found: dict[str, list[Scaling]] = {}
    for result, speed in measured:
        case = result.case
        first = result.model_copy(update={"node": result.node and result.node.split("+")[0]})
        for kind, batch in (("weak", case.batch_size), ("strong", case.global_batch_size)):
            if case.devices != 1 and (one := single.get(key(first, batch))):
                efficiency = ratio(speed, one).times(1 / (case.devices or 1))
                found.setdefault(result.id, []).append(Scaling(kind=kind, efficiency=efficiency))
    return [one.model_copy(update={"scaling": found.get(one.id)}) for one in results]
