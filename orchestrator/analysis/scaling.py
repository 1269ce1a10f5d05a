"""How well a case uses more devices, against the same case on one."""

from orchestrator.analysis.intervals import ratio
from orchestrator.core.case import Case
from orchestrator.records.estimate import Estimate
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Result, Scaling


def width(case: Case) -> int:
    """GPUs, or else nodes: more CPU contexts only divide the same cores."""
    return (case.devices or 1) if case.device == "gpu" or case.nodes == "all" else case.nodes


def with_scaling(results: list[Result]) -> list[Result]:
    """Weak scaling keeps each device's batch, or its search, and strong the global batch."""

    def key(result: Result, batch: float) -> object:
        case = result.case
        software = [result.conditions.get(key) for key in ("image or lock", "driver", "model file")]
        place = result.run, result.hardware, nodes_in(result.node)[0]
        contexts = case.device_count if case.device == "cpu" else None
        work = case.key("device_count", "nodes", *result.workload.keys("parallelism", "size"))
        return (
            *place,
            *software,
            result.measure.sync,
            contexts,
            work,
            None if result.search else batch,
        )

    measured = [
        (result, result.speed)
        for result in results
        if result.speed and result.workload.size_is_batch
    ]
    wide = [(result, speed) for result, speed in measured if width(result.case) > 1]
    if not wide:
        return results
    single: dict[object, Estimate] = {}
    for result, speed in measured:
        if width(result.case) == 1:
            single.setdefault(key(result, result.size or 0), speed)
    by_result: dict[str, list[Scaling]] = {}
    for result, speed in wide:
        total, count = result.size or 0, width(result.case)
        for kind, batch in (("weak", total / count), ("strong", total)):
            baseline = single.get(key(result, batch))
            if baseline and not (result.search and kind == "strong"):
                efficiency = ratio(speed, baseline).times(1 / count)
                by_result.setdefault(result.id, []).append(
                    Scaling(kind=kind, efficiency=efficiency)
                )
    return [
        result
        if result.scaling == (scalings := by_result.get(result.id))
        else result.model_copy(update={"scaling": scalings})
        for result in results
    ]
