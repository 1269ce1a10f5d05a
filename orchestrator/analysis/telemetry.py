"""Sums up what the GPUs did during a case's trials."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

from orchestrator.core.bulk import unchecked
from orchestrator.core.workload_spec import TOKENS, Metric
from orchestrator.records.evidence import GpuLoad, Observation
from orchestrator.records.findings import Finding, finding, part
from orchestrator.records.hardware import Allocation
from orchestrator.records.result import SAMPLES, GpuUse
from orchestrator.records.trial import NodeContext, Telemetry, Timing

NOTABLE_THROTTLING = 0.05
# A slowdown bit can blip at a change of clocks. It counts from this long on, or this share.
BLIP_SECONDS, BLIP_SHARE = 1.0, 0.25
# Other programs on a trial's cores disturb it above both: cores, and a share of its cores.
FOREIGN_CORES, FOREIGN_SHARE = 0.3, 0.05
Combine = Callable[[list[float]], float]
_COMBINED_BY: dict[str, Combine] = {
    "clock_mhz": fmean,
    "temperature_c": max,
    "utilisation": fmean,
    "memory_mib": max,
}


def harmful_throttling(context: NodeContext, seconds: float) -> Iterator[Finding]:
    """A power cap is how a healthy GPU runs at full load. The other causes are not."""
    for gpu, reading in zip(context.gpus, context.telemetry, strict=False):
        for cause, share in reading.throttled.items() if reading.throttled else ():
            is_lasting = share >= BLIP_SHARE or share * seconds >= BLIP_SECONDS
            if cause != "power cap" and share >= NOTABLE_THROTTLING and is_lasting:
                yield finding("gpu_throttled", part(context.node, gpu.index), cause=cause)


def gpu_load(readings: list[Telemetry]) -> GpuLoad | None:
    if not readings:
        return None
    powers = [reading.power_w for reading in readings]
    # GPUs that work together go at the pace of the one that is throttled most.
    return GpuLoad(
        power_w=sum(filter(None, powers)) if all(powers) else None,
        throttled=_throttling(readings, max),
        **_other_readings(readings),
    )


def gpu_use(trials: list[Observation], first: Metric) -> GpuUse | None:
    loads = [trial.load for trial in trials if trial.load]
    if not loads:
        return None
    joules = [
        trial.load.power_w / trial.values[first.name]
        for trial in trials
        if trial.load and trial.load.power_w
    ]
    each = fmean(joules) if joules else None
    powers = [load.power_w for load in loads if load.power_w]
    fields = {
        "power_w": fmean(powers) if powers else None,
        "joules_per_sample": each if (first.name, first.unit) == ("throughput", SAMPLES) else None,
        "joules_per_token": each if first.unit == TOKENS else None,
        "throttled": _throttling(loads, fmean),
    }
    return unchecked(GpuUse, fields | _other_readings(loads))


def _other_readings(parts: Sequence[Telemetry | GpuLoad]) -> dict[str, float | None]:
    """Each over the parts that have it."""
    if len(parts) == 1:
        return {field: getattr(parts[0], field) for field in _COMBINED_BY}
    combined = {}
    for field, combine in _COMBINED_BY.items():
        values = [value for item in parts if (value := getattr(item, field)) is not None]
        combined[field] = combine(values) if values else None
    return combined


def _throttling(parts: Sequence[Telemetry | GpuLoad], combine: Combine) -> dict[str, float] | None:
    told = [item.throttled for item in parts if item.throttled is not None]
    if not any(told):
        return told[0] if told else None
    causes = sorted({cause for shares in told for cause in shares})
    return {cause: combine([shares.get(cause, 0) for shares in told]) for cause in causes}


def disturbance(
    allocations: list[Allocation], contexts: list[NodeContext], timing: Timing | None
) -> Finding | None:
    ours = max(1, timing.gpu_processes if timing else 0)
    for allocation, context in zip(allocations, contexts, strict=True):
        for gpu, reading in zip(context.gpus, context.telemetry, strict=False):
            if (reading.processes or 0) > ours:
                return finding("gpu_shared", part(context.node, gpu.index))
        if (context.foreign_cores or 0) > max(FOREIGN_CORES, FOREIGN_SHARE * len(allocation.cpus)):
            return finding("cores_shared", part(context.node))
        if context.stopped_seconds:
            return finding("worker_stopped", part(context.node))
    return None
