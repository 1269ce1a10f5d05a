"""Puts results together: from several runs, or from the nodes and devices of one kind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.analysis.intervals import estimate
from orchestrator.analysis.scaling import with_scaling
from orchestrator.records.acceptance import Acceptance, Fault
from orchestrator.records.kinds import Traits, kind_name
from orchestrator.records.result import Report, Result

Figures = TypeVar("Figures", bound=BaseModel)
_BEST_ENDING_FIRST = ("complete", "budget", "incomplete", "interrupted", None)
_HIGHEST = ("temperature_c", "memory_mib")


def merge(reports: dict[str, Report], keep_apart: bool = False) -> Report:
    """One report from runs, by their labels.

    Where runs measured a case on one kind under different conditions, or disagree on whether it
    works, all their results on that kind stay apart, each marked with its run.
    """
    first, *others = reports.values()
    if not others:
        return first
    every_kind = [traits for report in reports.values() for traits in report.kinds.values()]
    kinds: dict[str, Traits] = {}
    groups = defaultdict(list)
    for number, (label, report) in enumerate(reports.items()):
        names = {name: kind_name(traits, every_kind) for name, traits in report.kinds.items()}
        kinds |= {names[name]: traits for name, traits in report.kinds.items()}
        for result in report.results:
            own = {
                "id": f"{number}-{result.id}",
                "run": label,
                "hardware": names.get(result.hardware or ""),
                "log": result.log and f"{label}/{result.log}",
                "trace": result.trace and f"{label}/{result.trace}",
            }
            groups[own["hardware"], result.node, str(result.gpus), _what(result)].append(
                result.model_copy(update=own)
            )
    apart = {key[0] for key, group in groups.items() if keep_apart or not _are_alike(group)}
    results = []
    for (hardware, *_), group in groups.items():
        results += group if hardware in apart else [pooled(group).model_copy(update={"run": None})]
    shown = {result.id for result in results}
    suspects = [
        one.model_copy(update={"result": f"{number}-{one.result}"})
        for number, report in enumerate(reports.values())
        for one in report.suspects
        if f"{number}-{one.result}" in shown
    ]
    return Report(
        name=" + ".join(dict.fromkeys(report.name for report in reports.values())),
        version=", ".join(dict.fromkeys(report.version for report in reports.values())),
        started=min(report.started for report in reports.values()),
        ending=max((report.ending for report in reports.values()), key=_BEST_ENDING_FIRST.index),
        runs=list(reports),
        origins=[origin for report in reports.values() for origin in report.origins],
        nodes=_distinct([node for report in reports.values() for node in report.nodes]),
        kinds=kinds,
        set_aside={k: v for report in reports.values() for k, v in report.set_aside.items()},
        environments=_distinct([one for r in reports.values() for one in r.environments]),
        acceptance=_acceptance(reports),
        suspects=suspects,
        results=with_scaling(results),
    )


def _acceptance(reports: dict[str, Report]) -> Acceptance | None:
    """Each run was accepted or not on its own. A run with no `expect` vouches for no hardware."""
    if not any(report.acceptance for report in reports.values()):
        return None
    checked = {
        device
        for report in reports.values()
        if report.acceptance
        for node in report.nodes
        for device in node.devices
    }
    texts = []
    for label, report in reports.items():
        if report.acceptance:
            texts += [f"{label}: {fault.text}" for fault in report.acceptance.faults]
        else:
            texts += [
                f"{label}: {node.name} was not checked, since the run's job has no expect"
                for node in report.nodes
                if not checked.issuperset(node.devices)
            ]
    return Acceptance(passed=not texts, faults=[Fault(text=text) for text in texts])


def by_kind(results: list[Result]) -> list[Result]:
    """As if the placement had been `each_kind`."""
    return [whole for whole, _ in kinds_and_parts(results)]


def kinds_and_parts(results: list[Result]) -> Iterator[tuple[Result, list[Result]]]:
    """Each kind's result, with the nodes' or devices' results that it was made of."""
    groups = defaultdict(list)
    for result in results:
        groups[result.run, result.hardware, _what(result)].append(result)
    for group in groups.values():
        whole = pooled(group)
        parts = [one for one in group if one.node]
        yield whole.model_copy(update={"node": None, "gpus": None}) if parts else whole, parts


def pooled(results: Sequence[Result]) -> Result:
    """One result from those of one case. If any went wrong, it stands for them all."""
    if faulty := [one for one in results if one.status not in ("ok", "skipped")]:
        return faulty[0]
    first, *others = [one for one in results if one.status == "ok"] or results[:1]
    missing = sum(one.missing_trials for one in results)
    if missing != first.missing_trials:
        first = first.model_copy(update={"missing_trials": missing})
    if not others:
        return first
    results = [first, *others]
    trials = [(u, value) for one in results for u, own in one.trial_speeds.items() for value in own]
    speeds = defaultdict(list)
    for unit, value in trials:
        speeds[unit].append(value)
    forked = any(one.forked for one in results)
    units, values = zip(*trials, strict=True)
    speed = estimate(values, units, first.measure, forked)
    assert first.speed
    slower = first.speed.mean / speed.mean
    within = speed.is_within(first.measure.tolerance)
    conditions = defaultdict(set)
    for key, setting in (item for one in results for item in one.conditions.items()):
        conditions[key].add(setting)
    notes = [note for one in results for note in one.notes]
    notes += [f"its nodes differ in {key}" for key, own in conditions.items() if len(own) > 1]
    update = {
        "throughput" if first.throughput else "bandwidth": speed,
        "trial_speeds": dict(speeds),
        "trials": len(trials),
        "left_out": sorted({unit for one in results for unit in one.left_out} - speeds.keys()),
        "forked": forked,
        "targets": len(speeds),
        "within_tolerance": within,
        "shortfall": None
        if within
        else f"short of its {first.measure.tolerance * 100:g}% tolerance",
        "conditions": {key: ", ".join(sorted(own)) for key, own in conditions.items()},
        "notes": list(dict.fromkeys(notes)),
        "disturbed": any(one.disturbed for one in results),
        "ms_per_sample": first.ms_per_sample and first.ms_per_sample * slower,
        "seconds_per_step": first.seconds_per_step and first.seconds_per_step * slower,
        "latency_ms": _combined([one.latency_ms for one in results]),
        "telemetry": _combined([one.telemetry for one in results]),
    }
    return first.model_copy(update=update)


def _what(result: Result) -> str:
    return f"{result.case.key()} {result.measure.of_the_loop()}"


def _are_alike(results: list[Result]) -> bool:
    tried = [result for result in results if result.status != "skipped"]
    return all(
        (one.status, one.conditions) == (tried[0].status, tried[0].conditions) for one in tried
    )


def _distinct(items: list[Figures]) -> list[Figures]:
    return list({item.model_dump_json(): item for item in items}.values())


def _combined(parts: list[Figures | None]) -> Figures | None:
    """Each figure's mean or highest value. One that some part lacks is missing."""
    present = [part for part in parts if part]
    if len(present) < len(parts):
        return None

    def combine(key: str, values: list[Any]) -> Any:
        if None in values:
            return None
        if isinstance(values[0], dict):
            return {
                name: fmean(one.get(name, 0) for one in values) for own in values for name in own
            }
        return max(values) if key in _HIGHEST else fmean(values)

    update = {key: combine(key, [getattr(part, key) for part in present]) for key, _ in present[0]}
    return present[0].model_copy(update=update)
