"""Summarises a run's trials as one result for each planned case."""

from collections import Counter, defaultdict
from statistics import fmean, median
from typing import Any

from orchestrator.analysis.acceptance import accept
from orchestrator.analysis.completeness import (
    ending_of,
    lacks_profile,
    missing_trials,
    why_cut_short,
)
from orchestrator.analysis.conditions import conditions_of
from orchestrator.analysis.intervals import estimate
from orchestrator.analysis.scaling import with_scaling
from orchestrator.analysis.suspects import suspects
from orchestrator.analysis.sustained import sustained
from orchestrator.analysis.telemetry import NOTABLE_THROTTLING, distress, gpu_use
from orchestrator.records.kinds import host
from orchestrator.records.result import Estimate, GpuUse, NodeSoftware, Origin, Report, Result
from orchestrator.records.run import PlannedCase, Run
from orchestrator.records.trial import (
    MOST_ATTEMPTS,
    Epoch,
    Latency,
    Setup,
    Timing,
    Trial,
    TrialsOf,
    last_attempts,
)
from orchestrator.spec.expect import Expect


def summarise(run: Run, trials_of: TrialsOf) -> Report:
    sizes = Counter((node.name, gpu.name) for node in run.nodes for gpu in node.gpus)
    results, environments, logged = [], {}, 0
    for case in run.cases:
        attempts = trials_of(case.id)
        logged += len(attempts)
        results.append(_result(case, attempts, run, sizes))
        for trial in attempts:
            for place in trial.places:
                if trial.setup:
                    environments[place.node, place.environment, place.driver] = place, trial.setup
    results = with_scaling(_with_memory_limits(run.cases, results))
    slow = suspects(results, run.kinds)
    ending = ending_of(run, results, logged)
    report = Report(
        name=run.name,
        version=run.version,
        started=run.started,
        ending=ending,
        origins=[],
        nodes=run.nodes,
        kinds=run.kinds,
        set_aside=run.set_aside,
        environments=[
            NodeSoftware(
                versions=setup.versions,
                **place.model_dump(include={"node", "runtime", "environment", "driver"}),
            )
            for place, setup in environments.values()
        ],
        acceptance=run.expect and accept(run, run.expect, results, slow),
        suspects=slow,
        results=results,
    )
    origin = Origin(
        identity=run.identity, ending=ending, succeeded=report.succeeded, devices=_usable(run)
    )
    return report.model_copy(update={"origins": [origin]})


def _usable(run: Run) -> Counter[str]:
    nodes = [node for node in run.nodes if node.name not in run.set_aside]
    gpus = [gpu for node in nodes for gpu in node.gpus]
    if run.only_gpus is not None:
        gpus = [gpu for gpu in gpus if gpu.names.intersection(run.only_gpus)]
    return Counter([*map(host, nodes), *(gpu.name for gpu in gpus)])


def _result(
    planned: PlannedCase, attempts: list[Trial], run: Run, sizes: Counter[tuple[str, str]]
) -> Result:
    cut_short = why_cut_short(run, planned)
    trials = last_attempts(attempts)
    taken = [trial for trial in trials if trial.timing and trial.purpose == "timing"]
    # A disturbed trial measured the other work too, so it counts only where there is no other.
    timed = [trial for trial in taken if not trial.disturbed] or taken
    fields: dict[str, Any] = {
        **{key: value for key, value in planned if key not in ("status", "reason")},
        "conditions": conditions_of(planned, timed, run),
        "runtime": next((place.runtime for trial in trials for place in trial.places), None),
        "mishaps": _mishaps(attempts),
        "trials": len(timed),
        "targets": len({trial.unit for trial in timed}),
    }
    if planned.status == "skipped":
        return Result(**fields, status="skipped", reason=planned.reason)
    # The trials that survived a fault are not a fair sample, so the result has no figure.
    for trial in (trial for trial in trials if trial.purpose == "timing"):
        if trial.status != "ok" and (trial.status != "lost" or trial.attempt >= MOST_ATTEMPTS):
            status = "failed" if trial.status == "lost" else trial.status
            return Result(**fields, status=status, reason=trial.reason, log=trial.log)
    missing = missing_trials(run, planned, taken)
    fields["missing_trials"] = missing + lacks_profile(planned, trials)
    if not timed:
        failed = planned.id in run.stranded
        log = trials[-1].log if trials else None
        reason = f"not measured: {cut_short}"
        return Result(**fields, status="failed" if failed else "skipped", reason=reason, log=log)

    timings = [trial.timing for trial in timed if trial.timing]
    values = [timing.throughput for timing in timings]
    forked = fields["forked"] = any(trial.setup and trial.setup.forked for trial in timed)
    throughput = estimate(values, [trial.unit for trial in timed], planned.measure, forked)
    shortfall = _shortfall(planned, values, forked, throughput, cut_short if missing else None)
    assert timed[0].setup
    fields |= _setup_fields(planned, timed[0].setup) | _timing_fields(timings, throughput)
    fields |= {"telemetry": gpu_use(timed), "disturbed": any(trial.disturbed for trial in timed)}
    if compiles := [
        one.setup.compile_seconds for one in timed if one.setup and one.setup.compile_seconds
    ]:
        fields["compile_seconds"] = fmean(compiles)
    per_sample = 1.0
    if bytes_per_step := timed[0].setup.bytes_per_step:
        per_sample = bytes_per_step / 1e9 / (planned.case.global_batch_size or 1)
        fields |= {
            "bandwidth": throughput.times(per_sample),
            "throughput": None,
            "ms_per_sample": None,
        }
    for trial in trials:
        if trial.profile:
            profile = trial.profile
            fields |= {"operators": profile.operators, "profile_steps": profile.steps}
            fields["trace"] = profile.trace
    speeds = defaultdict(list)
    for trial, value in zip(timed, values, strict=True):
        speeds[trial.unit].append(value * per_sample)
    left_out = sorted({attempt.unit for attempt in attempts if attempt.disturbed} - speeds.keys())
    notes = [f"{unit} has no part in it, since other work disturbed it" for unit in left_out]
    if missing and not shortfall:
        notes.append(f"it has fewer trials than it should: {cut_short}")
    return Result(
        **fields,
        status="ok",
        server_size=max(
            (
                sizes[place.node, gpu.name]
                for one in timed
                for place in one.places
                for gpu in place.gpus
            ),
            default=1,
        )
        or 1,
        trial_speeds=speeds,
        left_out=left_out,
        retest_speeds=[
            one.timing.throughput * per_sample
            for one in trials
            if one.timing and one.purpose == "retest"
        ],
        sustained=sustained(timed, attempts, (run.expect or Expect()).margin),
        within_tolerance=not shortfall,
        shortfall=shortfall,
        notes=notes + fields["mishaps"] + _cautions(timed, taken, fields["telemetry"]),
    )


def _setup_fields(planned: PlannedCase, setup: Setup) -> dict[str, Any]:
    used: dict[str, Any] = {"api": setup.api}
    if setup.api not in ("hybrid", "symbol_block"):
        used |= {"static_alloc": None, "static_shape": None}
    shown = {"parameters", "precision", "input_shapes", "output_shapes", "tokens_per_sample"}
    is_as_planned = all(getattr(planned.case, key) == value for key, value in used.items())
    case = planned.case if is_as_planned else planned.case.model_copy(update=used)
    return {"case": case, **setup.model_dump(include=shown)}


def _timing_fields(timings: list[Timing], throughput: Estimate) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "throughput": throughput,
        "peak_memory_mib": max(timing.peak_memory_mib or 0 for timing in timings) or None,
        "ms_per_sample": 1000 / throughput.mean,
        "seconds_per_step": timings[0].samples / timings[0].steps / throughput.mean,
    }
    if latencies := [timing.latency_ms for timing in timings if timing.latency_ms]:
        fields["latency_ms"] = Latency(
            **{key: median(getattr(one, key) for one in latencies) for key in Latency.model_fields}
        )
    if timings[0].data_wait_seconds is not None:
        fields["data_wait_share"] = fmean((t.data_wait_seconds or 0) / t.seconds for t in timings)
    if timings[0].epochs:
        fields["epochs"] = list(map(_mean_epoch, zip(*(t.epochs for t in timings), strict=False)))
    return fields


def _mean_epoch(epochs: tuple[Epoch, ...]) -> Epoch:
    measured = {key for key, value in epochs[0] if value is not None} - {"samples"}
    means = {key: fmean(getattr(epoch, key) or 0 for epoch in epochs) for key in measured}
    return epochs[0].model_copy(update=means)


def _shortfall(
    planned: PlannedCase,
    values: list[float],
    forked: bool,
    throughput: Estimate,
    cut_short: str | None,
) -> str | None:
    """Why the figure is less sure than the job asked for, if it is."""
    measure = planned.measure
    if throughput.is_within(measure.tolerance):
        return None
    if cut_short:
        cause = cut_short
    elif estimate(values, ["one"] * len(values), measure, forked).is_within(measure.tolerance):
        cause = "its devices differ, or are too few to speak for their kind"
    elif measure.repeats == "auto":
        cause = f"max_repeats is {measure.max_repeats}"
    else:
        cause = f"repeats is {measure.repeats}"
    if throughput.spread is None:
        return f"one trial gives no interval: {cause}"
    return f"short of its {measure.tolerance * 100:g}% tolerance: {cause}"


def _mishaps(attempts: list[Trial]) -> list[str]:
    """A retry never hides the attempt before it."""
    found = []
    for one in attempts:
        if one.status != "ok":
            what = "the profile" if one.purpose == "profile" else "an attempt"
            nodes = ", ".join(sorted(one.nodes))
            found.append(f"{what} on {nodes} ended as {one.status}: {one.reason}")
        found += [
            f"{place.node} {error}"
            for place in one.places
            for error in (*place.gpu_errors, *distress(place))
        ]
    return list(dict.fromkeys(found))


def _cautions(timed: list[Trial], taken: list[Trial], use: GpuUse | None) -> list[str]:
    """`timed` are those of the trials `taken` that the figure comes from."""
    cautions = []
    if disturbed := [trial.disturbed for trial in taken if trial.disturbed]:
        which = f"{len(disturbed)} of {len(taken)} trials"
        if len(timed) < len(taken):
            which += ", which the figure leaves out"
        cautions.append(f"disturbed in {which}: {disturbed[0]}")
    if unsteady := sum(trial.timing.steady is False for trial in timed if trial.timing):
        cautions.append(f"step time was not steady in {unsteady} of {len(timed)} trials")
    for cause, share in ((use and use.throttled) or {}).items():
        if share >= NOTABLE_THROTTLING:
            cautions.append(f"clocks were held down ({cause}) for {share:.0%} of the time")
    return cautions


def _with_memory_limits(cases: list[PlannedCase], results: list[Result]) -> list[Result]:
    """A batch above one that ran out of memory is not tried, and has the same finding."""
    if not any(result.status == "out_of_memory" for result in results):
        return results
    families = defaultdict(list)
    for index, case in enumerate(cases):
        if case.status == "planned":
            families[case.family()].append(index)
    results = list(results)
    for members in families.values():
        fitted = too_large = None
        for index in sorted(members, key=lambda index: cases[index].case.global_batch_size or 0):
            result, batch = results[index], cases[index].case.global_batch_size
            update: dict[str, Any] = {"largest_batch": fitted}
            if result.status == "ok":
                fitted = batch
                if too_large:  # it was stopped when a smaller batch ran out of memory
                    results[index] = result.model_copy(update={"missing_trials": 0})
            elif result.status == "out_of_memory":
                too_large = too_large or batch
                results[index] = result.model_copy(update=update)
            elif too_large and result.status == "skipped":
                reason = f"not tried: global batch {too_large} already ran out of memory"
                update |= {"status": "out_of_memory", "reason": reason, "missing_trials": 0}
                results[index] = result.model_copy(update=update)
    return results
