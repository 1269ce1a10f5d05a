"""Each metric's estimate over some trials."""

from orchestrator.analysis.intervals import estimate
from orchestrator.core.bulk import unchecked
from orchestrator.records.estimate import MetricEstimate
from orchestrator.records.evidence import Observation
from orchestrator.records.run import PlacedCase


def estimates(placed: PlacedCase, trials: list[Observation]) -> dict[str, MetricEstimate]:
    """Those that every trial has."""
    targets, metrics = [trial.target for trial in trials], {}
    names = set(trials[0].values).intersection(*(trial.values for trial in trials[1:]))
    for metric in placed.workload.metrics:
        if metric.name in names:
            values = [trial.values[metric.name] for trial in trials]
            figure = estimate(values, targets, placed.measure, metric.higher_is_better)
            about = {"unit": metric.unit, "higher_is_better": metric.higher_is_better}
            metrics[metric.name] = unchecked(MetricEstimate, vars(figure) | about)
    return metrics
