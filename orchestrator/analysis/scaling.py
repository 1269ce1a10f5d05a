"""How well a case uses more devices, against the same case on one."""

from collections import defaultdict

from orchestrator.analysis.intervals import ratio
from orchestrator.core.case import Case
from orchestrator.records.estimate import Estimate
from orchestrator.records.hardware import nodes_in
from orchestrator.records.result import Result, Scaling
from orchestrator.records.sweeps import once_per_sweep


def width(case: Case) -> int:
    """GPUs, or else nodes: more CPU contexts only divide the same cores."""
    return (case.devices or 1) if case.device == "gpu" or case.nodes == "all" else case.nodes


def _work_and_width(result: Result) -> tuple[object, int]:
    case = result.case
    work = case.key("device_count", "nodes", *result.workload.keys("parallelism", "size"))
    contexts = case.device_count if case.device == "cpu" else None
    return (work, result.measure.sync, contexts), width(case)


def add_scaling(results: list[Result]) -> None:
    """Weak scaling keeps each device's batch, or its search, and strong the global batch."""
    work_and_width = once_per_sweep(_work_and_width)
    # By family, and then by the size: the speed on one device.
    singles: dict[object, dict[float | None, Estimate]] = defaultdict(dict)
    wider = []
    for result in results:
        result.scaling = None
        if (speed := result.speed) and result.workload.size_is_batch:
            (work, count), condition = work_and_width(result), result.conditions.get
            place = result.run, result.hardware, result.node and nodes_in(result.node)[0]
            software = condition("image or lock"), condition("driver"), condition("model file")
            single = singles[place, software, work]
            if count == 1:
                single.setdefault(None if result.search else result.size or 0, speed)
            else:
                wider.append((result, speed, count, single))
    for result, speed, count, single in wider:
        total, ways = result.size or 0, []
        if weak := single.get(None if result.search else total / count):
            ways.append(Scaling("weak", ratio(speed, weak).times(1 / count)))
        if not result.search and (strong := single.get(total)):
            ways.append(Scaling("strong", ratio(speed, strong).times(1 / count)))
        result.scaling = ways or None
