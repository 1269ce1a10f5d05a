"""Each metric's estimate over some trials."""

from orchestrator.analysis.intervals import estimate
from orchestrator.records.estimate import MetricEstimate
from orchestrator.records.evidence import Observation
from orchestrator.records.run import PlacedCase


def estimates(placed: PlacedCase, trials: list[Observation]) -> dict[str, MetricEstimate]:
    """Those that every trial has."""
    targets, metrics = [trial.target for trial in trials], {}
    names = set(trials[0].values)
    for trial in trials:
        names.intersection_update(trial.values)
    for metric in placed.workload.metrics:
        if (name := metric.name) in names:
            values, is_higher = [trial.values[name] for trial in trials], metric.higher_is_better
            figure = estimate(values, targets, placed.measure, is_higher)
            metrics[name] = MetricEstimate(
                figure.mean, figure.low, figure.high, unit=metric.unit, higher_is_better=is_higher
            )
    return metrics
