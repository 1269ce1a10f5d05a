"""How well a case uses more devices, against the same case on one."""

from orchestrator.analysis.intervals import ratio
from orchestrator.core.bulk import unchecked
from orchestrator.core.case import Case
from orchestrator.records.estimate import Estimate
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Result, Scaling


def width(case: Case) -> int:
    """GPUs, or else nodes: more CPU contexts only divide the same cores."""
    return (case.devices or 1) if case.device == "gpu" or case.nodes == "all" else case.nodes


def with_scaling(results: list[Result]) -> list[Result]:
    """Weak scaling keeps each device's batch, or its search, and strong the global batch.

    It is added in place, to results that have just been made.
    """

    works: dict[int, int] = {}
    numbers: dict[str, int] = {}

    def family(result: Result) -> object:
        case, conditions = result.case, result.conditions
        if id(case) not in works:  # kinds and runs share their cases
            work = case.key("device_count", "nodes", *result.workload.keys("parallelism", "size"))
            works[id(case)] = numbers.setdefault(work, len(numbers))
        return (
            *(result.run, result.hardware, result.node and nodes_in(result.node)[0]),
            *map(conditions.get, ("image or lock", "driver", "model file")),
            *(result.measure.sync, case.device_count if case.device == "cpu" else None),
            works[id(case)],
        )

    measured = [
        (result, speed, width(result.case))
        for result in results
        if (speed := result.speed) and result.workload.size_is_batch
    ]
    if all(count == 1 for *_, count in measured):
        return results
    single: dict[object, Estimate] = {}
    for result, speed, count in measured:
        if count == 1:
            single.setdefault((family(result), None if result.search else result.size or 0), speed)
    by_result: dict[str, list[Scaling]] = {}
    for result, speed, count in (member for member in measured if member[2] > 1):
        total, key = result.size or 0, family(result)
        for kind, batch in (("weak", total / count), ("strong", total)):
            baseline = single.get((key, None if result.search else batch))
            if baseline and not (result.search and kind == "strong"):
                efficiency = ratio(speed, baseline).times(1 / count)
                scaling = unchecked(Scaling, {"kind": kind, "efficiency": efficiency})
                by_result.setdefault(result.id, []).append(scaling)
    for result in results:
        vars(result)["scaling"] = by_result.get(result.id)
    return results
