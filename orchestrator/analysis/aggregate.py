"""The one way from trials to a result, whether they are of one case, many cards or many runs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from statistics import fmean, median
from typing import Any

from orchestrator.analysis.estimates import estimates
from orchestrator.analysis.intervals import estimate, mean_of_targets
from orchestrator.analysis.levels import REQUESTS_FOR_P99, at_best_level, why_none
from orchestrator.analysis.telemetry import NOTABLE_THROTTLING, gpu_use
from orchestrator.core.bulk import NONE, unchecked
from orchestrator.records.estimate import MetricEstimate
from orchestrator.records.evidence import Evidence, Observation
from orchestrator.records.findings import Finding, distinct, finding
from orchestrator.records.result import GpuUse, LevelResult, Result
from orchestrator.records.run import PlacedCase
from orchestrator.records.trial import Epoch, Latency

# With its GPU busy for less of the window than this, a figure says much about the host.
MIN_BUSY_SHARE = 0.9
_PLACED = tuple(PlacedCase.model_fields)
_PERCENTILES = tuple(Latency.model_fields)
# A result leaves out these conditions where they have these values.
_WHEN_UNSET = {"niceness": "0", "NCCL settings": "none"}
_FROM_SETUP = ("parameters", "precision", "input_shapes", "output_shapes", "tokens_per_sample")


def aggregate(placed: PlacedCase, evidence: Sequence[Evidence]) -> Result:
    """If any part of the evidence gives no figure, neither does the result."""
    if sizing := evidence[0].sizing:
        case = placed.case.with_params(placed.case.params | sizing.params)
        placed = placed.model_copy(
            update={"case": case, "size": sizing.size, "label": sizing.label}
        )
    trials = [trial for part in evidence for trial in part.observations]
    mishaps = distinct([mishap for part in evidence for mishap in part.mishaps])
    conditions, differing = _joined_conditions(evidence)
    known = vars(placed)
    fields: dict[str, Any] = {
        **{key: known[key] for key in _PLACED},
        "conditions": conditions,
        "runtime": evidence[0].runtime,
        "findings": mishaps,
        "trials": len(trials),
        "targets": len({trial.target for trial in trials}),
        "missing_trials": sum(part.missing_trials for part in evidence),
        "searched": next((part.searched for part in evidence if part.searched), NONE),
        "evidence": tuple(evidence),
    }
    for part in evidence:
        if part.no_figure:
            return unchecked(Result, fields | part.no_figure._asdict())

    if placed.load_limits:
        fields["levels"], trials = at_best_level(placed, trials)
        if not trials:
            reason = why_none(placed, fields["levels"])
            return unchecked(Result, fields | {"status": "skipped", "reason": reason})

    step_fields, limit = _step_fields(trials), placed.search and placed.search.max_latency_ms
    p99 = step_fields["latency_ms"].p99 if "latency_ms" in step_fields else 0
    if limit and p99 > limit and sizing and sizing.batch == 1:
        reason = f"no batch size answers within {limit:g} ms: batch 1 takes {p99:.3g} ms"
        return unchecked(Result, fields | {"status": "skipped", "reason": reason})

    metrics, use = estimates(placed, trials), gpu_use(trials, placed.metric)
    metric, speeds = placed.metric, dict[str, list[float]]()
    for trial in trials:
        speeds.setdefault(trial.target, []).append(metric.speed(trial.values[metric.name]))
    left_out = sorted({name for part in evidence for name in part.disturbed_targets} - set(speeds))
    cut_short = next((part.cut_short for part in evidence if part.cut_short), None)
    imprecision = _imprecision(placed, trials, metrics[placed.metric.name], cut_short)

    findings = [finding("target_left_out", target=target) for target in left_out]
    if cut_short and not imprecision:
        findings.append(finding("fewer_trials", cause=cut_short))
    findings += [*mishaps, *_cautions(evidence, trials, use), *_of_levels(fields.get("levels", []))]
    if limit and p99 > limit:
        findings.append(finding("over_latency", p99=p99, limit=limit))
    busy = step_fields.get("busy_share", 1)
    if host_bound := placed.workload.can_be_host_bound and busy < MIN_BUSY_SHARE:
        findings.append(finding("host_bound", share=busy))
    if placed.peak and (share := metrics[placed.metric.name].mean / placed.peak) > 1:
        findings.append(finding("above_peak", share=share))
    findings += [finding("nodes_differ", condition=key) for key in differing]

    loads = [part.sustained for part in evidence if part.sustained]
    measured = {
        "status": "ok",
        "host_bound": host_bound,
        "metrics": metrics,
        "findings": findings or NONE,
        "imprecision": imprecision,
        "within_tolerance": not imprecision,
        "trial_speeds": speeds,
        "retest_speeds": [metric.speed(v) for part in evidence for v in part.retests] or NONE,
        "left_out": left_out or NONE,
        "disturbed": any(trial.is_disturbed for trial in trials),
        "telemetry": use,
        "server_size": max(part.server_size for part in evidence),
        "sustained": min(loads, key=lambda load: load.rank) if loads else None,
    }
    return unchecked(Result, fields | _as_built(placed, evidence) | step_fields | measured)


def _joined_conditions(evidence: Sequence[Evidence]) -> tuple[dict[str, str], list[str]]:
    """With the keys in which the parts differ."""
    if all(part.conditions is evidence[0].conditions for part in evidence):
        return evidence[0].conditions, []
    values = defaultdict(set)
    for part in evidence:
        for key, value in part.conditions.items():
            values[key].add(value)
    for key in values.keys() & _WHEN_UNSET.keys():
        values[key] |= {p.conditions.get(key, _WHEN_UNSET[key]) for p in evidence if p.observations}
    joined = {key: ", ".join(sorted(seen)) for key, seen in values.items()}
    return joined, [key for key, seen in values.items() if len(seen) > 1]


def _as_built(placed: PlacedCase, evidence: Sequence[Evidence]) -> dict[str, Any]:
    first = evidence[0]
    fields = {key: getattr(first.setup, key) for key in _FROM_SETUP}
    if first.built:
        fields["case"] = placed.case.with_params(placed.case.params | first.built)
    if profile := next((part.profile for part in evidence if part.profile), None):
        fields |= {"operators": profile.operators, "profile_steps": profile.steps}
        fields["trace"] = profile.trace
    return fields


def _step_fields(trials: list[Observation]) -> dict[str, Any]:
    rates = [1 / trial.seconds_per_step for trial in trials]
    fields: dict[str, Any] = {
        "seconds_per_step": 1 / mean_of_targets(rates, [trial.target for trial in trials]),
        "peak_memory_mib": max(trial.peak_memory_mib or 0 for trial in trials) or None,
    }
    if latencies := [trial.latency_ms for trial in trials if trial.latency_ms]:
        medians = map(median, zip(*latencies, strict=True))
        fields["latency_ms"] = unchecked(Latency, dict(zip(_PERCENTILES, medians, strict=True)))
    if shares := [trial.busy_share for trial in trials if trial.busy_share is not None]:
        fields["busy_share"] = fmean(shares)
    if compiles := [trial.compile_seconds for trial in trials if trial.compile_seconds]:
        fields["compile_seconds"] = fmean(compiles)
    if trials[0].data_wait_share is not None:
        fields["data_wait_share"] = fmean(trial.data_wait_share or 0 for trial in trials)
    if trials[0].epochs:
        by_number = zip(*(trial.epochs for trial in trials), strict=False)
        fields["epochs"] = list(map(_mean_epoch, by_number))
    return fields


def _mean_epoch(epochs: tuple[Epoch, ...]) -> Epoch:
    measured = {key for key, value in epochs[0] if value is not None} - {"samples"}
    means = {key: fmean(getattr(epoch, key) or 0 for epoch in epochs) for key in measured}
    return epochs[0].model_copy(update=means)


def _imprecision(
    placed: PlacedCase, trials: list[Observation], figure: MetricEstimate, cut_short: str | None
) -> Finding | None:
    """Why the figure is less sure than the job asked for, if it is."""
    measure = placed.measure
    if figure.is_within(measure.tolerance):
        return None
    values = [trial.values[placed.metric.name] for trial in trials]
    if cut_short:
        cause = cut_short
    elif values[1:] and estimate(values, [""] * len(values), measure).is_within(measure.tolerance):
        cause = "its devices differ, or are too few to speak for their kind"
    elif measure.repeats == "auto":
        cause = f"max_repeats is {measure.max_repeats}"
    else:
        cause = f"repeats is {measure.repeats}"
    return _imprecise(cause, None if figure.spread is None else measure.tolerance)


@lru_cache(maxsize=256)
def _imprecise(cause: str, tolerance: float | None) -> Finding:
    if tolerance is None:
        return finding("no_interval", cause=cause)
    return finding("wide_interval", percent=tolerance * 100, cause=cause)


def _cautions(
    evidence: Sequence[Evidence], trials: list[Observation], use: GpuUse | None
) -> Iterator[Finding]:
    notes = (note for part in evidence if part.setup for note in part.setup.notes)
    yield from (finding("worker_note", text=note) for note in dict.fromkeys(notes))
    taken = sum(part.taken for part in evidence)
    if causes := [cause for part in evidence for cause in part.disturbances]:
        are_left_out = len(trials) < taken and not any(trial.is_disturbed for trial in trials)
        code = "disturbed_left_out" if are_left_out else "disturbed"
        yield finding(code, causes[0].part, count=len(causes), total=taken, cause=causes[0].text)
    if unsteady := sum(trial.is_unsteady for trial in trials):
        yield finding("unsteady", count=unsteady, total=len(trials))
    for cause, share in ((use and use.throttled) or {}).items():
        if share >= NOTABLE_THROTTLING:
            yield finding("throttled", cause=cause, share=share)


def _of_levels(levels: list[LevelResult]) -> Iterator[Finding]:
    if not (best := [level for level in levels if level.is_best]):
        return
    if (fewest := min(level.requests for level in best)) < REQUESTS_FOR_P99:
        yield finding("few_requests", count=fewest, needed=REQUESTS_FOR_P99)
    if failing := next((level for level in best if level.error), None):
        yield finding(
            "requests_failed", share=failing.metrics["error_share"].mean, error=failing.error
        )
    if best[-1] is levels[-1] and levels[1:]:
        yield finding("highest_level", level=str(best[-1]))
