"""Sums up what the GPUs did during a case's trials."""

from collections.abc import Callable, Iterator
from statistics import fmean

from orchestrator.records.hardware import Seat
from orchestrator.records.result import GpuUse
from orchestrator.records.trial import Place, Trial

NOTABLE_THROTTLING = 0.05
# Other programs on a trial's cores disturb it above both: cores, and a share of its cores.
FOREIGN_CORES, FOREIGN_SHARE = 0.3, 0.05


def distress(place: Place) -> Iterator[str]:
    """A power cap is how a healthy GPU runs at full load. The other causes are not."""
    for gpu, reading in zip(place.gpus, place.telemetry, strict=False):
        for cause, share in (reading.throttled or {}).items():
            if cause != "power cap" and share >= NOTABLE_THROTTLING:
                yield f"GPU {gpu.index} was slowed by its own protection ({cause})"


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

    def worst(cause: str) -> float:
        """GPUs that work together go at the pace of the one that is held down most."""
        return fmean(
            max((one.throttled or {}).get(cause, 0) for one in own) for own in by_trial if own
        )

    return GpuUse(
        power_w=fmean(watts for watts, _ in powered) if powered else None,
        joules_per_sample=fmean(watts / speed for watts, speed in powered) if powered else None,
        clock_mhz=over_all("clock_mhz", fmean),
        temperature_c=over_all("temperature_c", max),
        utilisation=over_all("utilisation", fmean),
        memory_mib=over_all("memory_mib", max),
        throttled={cause: worst(cause) for cause in causes} if throttles else None,
    )


def disturbance(seats: list[Seat], places: list[Place]) -> str | None:
    for seat, place in zip(seats, places, strict=True):
        for gpu, reading in zip(place.gpus, place.telemetry, strict=False):
            if (reading.processes or 0) > 1:
                return f"another process used GPU {gpu.index} of {place.node}"
        if (place.foreign_cores or 0) > max(FOREIGN_CORES, FOREIGN_SHARE * len(seat.cpus)):
            return f"other programs used its cores on {place.node}"
        if place.stopped_seconds:
            return f"its worker was stopped or frozen on {place.node}"
    return None
