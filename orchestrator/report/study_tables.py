"""The sections that look inside a case: API styles, epochs, operators and shapes."""

from dataclasses import replace
from operator import attrgetter

from orchestrator.analysis.rankings import Rank, style_rankings
from orchestrator.records.result import Result
from orchestrator.records.trial import Operator
from orchestrator.report import words
from orchestrator.report.names import labels
from orchestrator.report.view import Rows, Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, percent


def rankings(view: View) -> Section:
    groups = style_rankings(view.measured)
    styles = list(
        dict.fromkeys(k for group in groups for k in group[0].result.workload.keys("style"))
    )
    firsts = [
        replace(first, case=first.case.with_params(first.case.params | dict.fromkeys(styles)))
        for first in (group[0].result for group in groups)
    ]
    titles = labels(firsts)
    only = f"{titles[firsts[0].id]} on {words.where(firsts[0])}" if len(groups) == 1 else ""
    rows = [
        [MISSING if only else titles[first.id], view.place(first), *_rank(rank, index, styles)]
        for first, group in zip(firsts, groups, strict=True)
        for index, rank in enumerate(group)
    ]
    headings = ["Case", "Hardware", *styles, "s/step#", "× fastest#"]
    return Section(
        "API styles and hybridize flags",
        tables=[Table(only, [*headings, "95% interval#", "Rank"], rows)],
    )


def _rank(rank: Rank, index: int, styles: list[str]) -> list[str]:
    case, low = rank.result.case, rank.slowdown.low
    verdict = "no interval" if low is None else "slower" if low > 1 else "not clearly slower"
    return [
        *(str(case.params.get(key, MISSING)).lower() for key in styles),
        *(figure(rank.result.seconds_per_step), figure(rank.slowdown.mean)),
        *(interval(rank.slowdown), verdict if index else "fastest"),
    ]


def epochs(view: View) -> Section:
    headings = ["Epoch#", "Samples#", "Seconds#", "Loss#", "Accuracy#", "Validation#"]
    tables = [
        Table(
            view.name(result),
            headings,
            [
                [
                    *(str(number), f"{epoch.samples:,}", figure(epoch.seconds), figure(epoch.loss)),
                    *(percent(epoch.accuracy), percent(epoch.validation_accuracy)),
                ]
                for number, epoch in enumerate(result.epochs, 1)
            ],
        )
        for result in view.measured
        if result.epochs
    ]
    return Section("Epochs", tables=tables)


def operators(view: View, most: int | None = None) -> Section:
    tables = [
        _operators(view, result, result.operators, most)
        for result in view.measured
        if result.operators
    ]
    return Section("Operators", tables=tables)


def _operators(view: View, result: Result, operators: list[Operator], most: int | None) -> Table:
    backward = {operator.backward_of: operator for operator in operators if operator.backward_of}
    pairs = [
        (operator, backward.get(operator.name))
        for operator in operators
        if not operator.backward_of
    ]
    pairs.sort(key=lambda pair: -sum(operator.total_ms for operator in pair if operator))
    total = sum(operator.total_ms for operator in operators) or 1
    rows = [
        [
            *(forward.name, f"{forward.calls:,}", figure(forward.total_ms)),
            *((f"{back.calls:,}", figure(back.total_ms)) if back else (MISSING, MISSING)),
            percent((forward.total_ms + (back.total_ms if back else 0)) / total),
        ]
        for forward, back in pairs[:most]
    ]
    notes = [
        f"{operator.name} has no backward pass: nothing before it needs a gradient."
        for operator in operators
        if operator.needs_no_gradient
    ]
    notes.append(
        f"Over {words.plural(result.profile_steps or 0, 'step')}, summed over threads and "
        f"devices. Trace for Perfetto: {view.folder / (result.trace or '')}"
    )
    headings = ["Operator", "Calls#", "ms#", "Backward calls#", "Backward ms#", "Share#"]
    return Table(view.name(result), headings, rows, notes)


def shapes(view: View) -> Section:
    def row(result: Result) -> list[str]:
        return [
            *(view.labels[result.id], words.shapes(result.input_shapes)),
            words.shapes(result.output_shapes),
            MISSING if result.parameters is None else f"{result.parameters:,}",
            view.place(result) if result.peak_memory_mib else MISSING,
            *(figure(result.peak_memory_mib), figure(result.compile_seconds)),
        ]

    built = attrgetter("parameters", "input_shapes", "output_shapes")

    def key(result: Result) -> object:
        """Kinds share a row unless they have figures of their own."""
        if result.peak_memory_mib or result.compile_seconds:
            return result.id
        return result.split_key(), result.measure.sync, str(built(result))

    distinct = {key(result): result for result in view.by_kind if result.input_shapes}
    headings = [
        "Case",
        "Input",
        "Output",
        "Parameters#",
        "Hardware",
        "Peak memory, MiB#",
        "Compile, s#",
    ]
    return Section(
        "Shapes and sizes",
        tables=[Table("", headings, Rows(list(distinct.values()), row))],
        about="As one device sees them.",
    )
