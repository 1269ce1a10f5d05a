"""Sums up what the GPUs did during a case's trials."""

from collections.abc import Callable
from statistics import fmean

from orchestrator.records.result import GpuUse
from orchestrator.records.trial import Trial

NOTABLE_THROTTLING = 0.05


def gpu_use(trials: list[Trial]) -> GpuUse | None:
    by_trial = [[one for place in trial.places for one in place.telemetry] for trial in trials]
    readings = [one for own in by_trial for one in own]
    if not readings:
        return None

    def over_all(field: str, combine: Callable[[list[float]], float]) -> float | None:
        values = [value for one in readings if (value := getattr(one, field)) is not None]
        return combine(values) if values else None

    # A trial counts only if all its GPUs told their power: a part would pass for the whole.
    powered = [
        (sum(one.power_w or 0 for one in own), trial.timing.throughput)
        for trial, own in zip(trials, by_trial, strict=True)
        if trial.timing and own and all(one.power_w for one in own)
    ]
    throttles = [one.throttled for one in readings if one.throttled is not None]
    causes = sorted({cause for shares in throttles for cause in shares})
    return GpuUse(
        power_w=fmean(watts for watts, _ in powered) if powered else None,
        joules_per_sample=fmean(watts / speed for watts, speed in powered) if powered else None,
        clock_mhz=over_all("clock_mhz", fmean),
        temperature_c=over_all("temperature_c", max),
        utilisation=over_all("utilisation", fmean),
        memory_mib=over_all("memory_mib", max),
        throttled={cause: fmean(one.get(cause, 0) for one in throttles) for cause in causes}
        if throttles
        else None,
    )
