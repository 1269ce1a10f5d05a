"""Puts results together: from several runs, or from the nodes and devices of one kind."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from orchestrator.analysis.aggregate import aggregate
from orchestrator.analysis.history import followed, series_of
from orchestrator.analysis.scaling import with_scaling
from orchestrator.core.bulk import NONE, changed
from orchestrator.records.acceptance import Acceptance, Fault, Straggler
from orchestrator.records.findings import finding, part
from orchestrator.records.kinds import Traits, kind_name
from orchestrator.records.result import Report, Result

Figures = TypeVar("Figures", bound=BaseModel)
_BEST_ENDING_FIRST = ("complete", "budget", "incomplete", "interrupted", None)


def merge(reports: dict[str, Report], keep_apart: bool = False, takes_over: bool = False) -> Report:
    """One report from runs, by their labels.

    Where runs measured a case on one kind under different conditions, or disagree on whether it
    works, all their results on that kind stay apart, each marked with its run. So do they where
    a figure has changed for good. If it `takes_over` the results, the reports lose theirs.
    """
    first, *others = reports.values()
    if not others:
        return first
    every_kind = [traits for report in reports.values() for traits in report.kinds.values()]
    kinds: dict[str, Traits] = {}
    groups, whats = defaultdict(list), _Whats()
    renamed: dict[str, dict[str, Result]] = defaultdict(dict)
    sightings = [] if keep_apart else followed(reports)
    for number, (label, report) in enumerate(reports.items()):
        names = {name: kind_name(traits, every_kind) for name, traits in report.kinds.items()}
        kinds |= {names[name]: traits for name, traits in report.kinds.items()}
        for index, result in enumerate(report.results):
            own = changed(
                result,
                id=f"{number}-{result.id}",
                run=label,
                hardware=names.get(result.hardware or ""),
                log=result.log and f"{label}/{result.log}",
                trace=result.trace and f"{label}/{result.trace}",
            )
            if takes_over:
                report.results[index] = own
            if sightings:
                renamed[label][result.id] = own
            groups[own.hardware, own.node, own.gpus and tuple(own.gpus), whats(own)].append(own)
    apart = {key[0] for key, group in groups.items() if keep_apart or not _are_alike(group)}
    history = [series_of(seen, len(sightings)) for seen in sightings]
    for seen, series in zip(sightings, history, strict=True):
        if series.changes:  # a mean over both levels would be true of neither
            apart |= {renamed[run][result.id].hardware for run, _, result in seen}
    results: list[Result] = []
    shown_as: dict[str, str] = {}
    for (hardware, *_), group in groups.items():
        if hardware in apart:
            results += group
        else:
            results.append(changed(pooled(group), run=None))
            shown_as |= {result.id: results[-1].id for result in group}
    for index, (*_, last) in enumerate(sightings):
        latest = renamed[last.run][last.result.id].id
        history[index] = history[index].model_copy(update={"result": shown_as.get(latest, latest)})
    suspects: dict[object, Straggler] = {}
    for number, report in enumerate(reports.values()):
        for straggler in report.suspects:
            own_id = f"{number}-{straggler.result}"
            shown = straggler.model_copy(update={"result": shown_as.get(own_id, own_id)})
            suspects.setdefault((shown.part, shown.result), shown)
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
        environments=_distinct([entry for r in reports.values() for entry in r.environments]),
        heat_ups=[heated for report in reports.values() for heated in report.heat_ups],
        acceptance=_acceptance(reports),
        suspects=list(suspects.values()),
        history=history,
        results=results if keep_apart else with_scaling(results),
    )


def _acceptance(reports: dict[str, Report]) -> Acceptance | None:
    """Each run was accepted or not on its own. A run with no `expect` vouches for no hardware."""
    if not any(report.acceptance for report in reports.values()):
        return None
    own = {label: report.acceptance for label, report in reports.items() if report.acceptance}
    devices: dict[str, bool] = {}
    for name, passes in (item for verdict in own.values() for item in verdict.devices.items()):
        devices[name] = devices.get(name, True) and passes

    def labelled(field: str) -> list[Any]:
        return [
            found.within(label, result=None)
            for label, verdict in own.items()
            for found in getattr(verdict, field)
        ]

    faults, checked = labelled("faults"), set(devices)
    for label, report in reports.items():
        for node in (node for node in report.nodes if not checked.issuperset(node.devices)):
            devices = dict.fromkeys(node.devices, False) | devices
            found = finding("node_unchecked", part(node.name)).within(label)
            faults.append(
                Fault(**dict(found), scope="node", subject=node.name, evidence=[found.predicate])
            )
    return Acceptance(
        faults=faults,
        doubts=labelled("doubts"),
        notes=labelled("notes"),
        devices=devices,
        absent=max(verdict.absent for verdict in own.values()),
    )


def by_kind(results: list[Result]) -> list[Result]:
    """As if the placement had been `each_kind`."""
    wholes = [whole for whole, _ in kinds_and_parts(results)]
    has_parts = any(result.node for result in results)
    return with_scaling(list(map(changed, wholes))) if has_parts else wholes


def kinds_and_parts(results: list[Result]) -> Iterator[tuple[Result, list[Result]]]:
    """Each kind's result, with the nodes' or devices' results that it was made of."""
    groups, whats = defaultdict(list), _Whats()
    for result in results:
        groups[result.run, result.hardware, whats(result)].append(result)
    for group in groups.values():
        whole = pooled(group)
        parts = [result for result in group if result.node] or NONE
        yield changed(whole, node=None, gpus=whole.pair) if parts else whole, parts


def pooled_runs(results: list[Result]) -> list[Result]:
    """One kind's results from several runs, pooled where their conditions are equal."""
    groups, whats = defaultdict(list), _Whats()
    for result in results:
        groups[whats(result), result.status, str(result.conditions)].append(result)
    measured = {what for what, status, _ in groups if status == "ok"}
    return [
        pooled(group)
        for (what, status, _), group in groups.items()
        if status == "ok" or what not in measured
    ]


def pooled(results: Sequence[Result]) -> Result:
    """Regroups the trials of one case's results. If any went wrong, it stands for them all."""
    if len(results) == 1:
        return results[0]
    if faulty := [result for result in results if result.status not in ("ok", "skipped")]:
        return faulty[0]
    # One that missed a latency limit is skipped, and its trials still count.
    measured = [result for result in results if result.trials] or results[:1]
    first = whole = measured[0]
    if len(measured) > 1:
        whole = aggregate(first, [trials for result in measured for trials in result.evidence])
    # What the report has added to the trials since.
    update = {
        "run": first.run,
        "trace": next((result.trace for result in measured if result.trace), None),
        "missing_trials": sum(result.missing_trials for result in results),
    }
    return changed(whole, **update)


class _Whats:
    """Gives equal numbers to results that measure the same in the same way."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._known: dict[object, int] = {}

    def __call__(self, result: Result) -> int:
        if (key := result.parts_identity()) not in self._known:
            what = f"{result.case.key()} {result.measure.of_the_loop()} {result.measures()}"
            self._known[key] = self._numbers.setdefault(what, len(self._numbers))
        return self._known[key]


def _are_alike(results: list[Result]) -> bool:
    tried = [result for result in results if result.status != "skipped"]
    return all(
        (result.status, result.conditions) == (tried[0].status, tried[0].conditions)
        for result in tried
    )


def _distinct(items: list[Figures]) -> list[Figures]:
    return list({item.model_dump_json(): item for item in items}.values())
