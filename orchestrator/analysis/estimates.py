"""Each metric's estimate over some trials."""

from orchestrator.analysis.intervals import estimate
from orchestrator.records.estimate import MetricEstimate
from orchestrator.records.evidence import Observation
from orchestrator.records.run import PlacedCase


def estimates(placed: PlacedCase, trials: list[Observation]) -> dict[str, MetricEstimate]:
    """Those that every trial has."""
    targets, metrics = [trial.target for trial in trials], {}
    for metric in placed.workload.metrics:
        if all(metric.name in trial.values for trial in trials):
            values = [trial.values[metric.name] for trial in trials]
            figure = estimate(values, targets, placed.measure, metric.higher_is_better)
            metrics[metric.name] = MetricEstimate(
                **dict(figure), unit=metric.unit, higher_is_better=metric.higher_is_better
            )
    return metrics
