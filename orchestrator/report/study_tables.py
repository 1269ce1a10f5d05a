"""The sections that look inside a case: API styles, epochs, operators and shapes."""

from orchestrator.analysis.rankings import Rank, style_rankings
from orchestrator.records.result import Result
from orchestrator.records.trial import Operator
from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, percent
from orchestrator.spec.case import STYLE_KEYS


def rankings(view: View) -> Section:
    groups = style_rankings(view.measured)
    firsts = [
        one.model_copy(update={"case": one.case.model_copy(update=dict.fromkeys(STYLE_KEYS))})
        for one in (group[0].result for group in groups)
    ]
    titles = words.labels(firsts)
    only = f"{titles[firsts[0].id]} on {words.where(firsts[0])}" if len(groups) == 1 else ""
    rows = [
        [MISSING if only else titles[first.id], view.place(first), *_rank(rank, index)]
        for first, group in zip(firsts, groups, strict=True)
        for index, rank in enumerate(group)
    ]
    headings = ["Case", "Hardware", "API", "static_alloc", "static_shape", "s/step#", "× fastest#"]
    return Section(
        "API styles and hybridize flags",
        tables=[Table(only, [*headings, "95% interval#", "Rank"], rows)],
    )


def _rank(rank: Rank, index: int) -> list[str]:
    case, low = rank.result.case, rank.slowdown.low
    verdict = "no interval" if low is None else "slower" if low > 1 else "not clearly slower"
    return [
        case.api or MISSING,
        *(
            MISSING if on is None else str(on).lower()
            for on in (case.static_alloc, case.static_shape)
        ),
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
    tables = [_operators(view, one, one.operators, most) for one in view.measured if one.operators]
    return Section("Operators", tables=tables)


def _operators(view: View, result: Result, found: list[Operator], most: int | None) -> Table:
    backward = {one.backward_of: one for one in found if one.backward_of}
    pairs = [(one, backward.get(one.name)) for one in found if not one.backward_of]
    pairs.sort(key=lambda pair: -sum(one.total_ms for one in pair if one))
    total = sum(one.total_ms for one in found) or 1
    rows = [
        [
            *(forward.name, f"{forward.calls:,}", figure(forward.total_ms)),
            *((f"{back.calls:,}", figure(back.total_ms)) if back else (MISSING, MISSING)),
            percent((forward.total_ms + (back.total_ms if back else 0)) / total),
        ]
        for forward, back in pairs[:most]
    ]
    notes = [
        f"{one.name} has no backward pass: nothing before it needs a gradient."
        for one in found
        if one.needs_no_gradient
    ]
    notes.append(
        f"Over {words.plural(result.profile_steps or 0, 'step')}, summed over threads and "
        f"devices. Trace for Perfetto: {view.folder / (result.trace or '')}"
    )
    headings = ["Operator", "Calls#", "ms#", "Backward calls#", "Backward ms#", "Share#"]
    return Table(view.name(result), headings, rows, notes)


def shapes(view: View) -> Section:
    rows = {
        (
            view.labels[one.id],
            words.shapes(one.input_shapes),
            words.shapes(one.output_shapes),
            f"{one.parameters or 0:,}",
            view.place(one) if one.peak_memory_mib else MISSING,
            figure(one.peak_memory_mib),
            figure(one.compile_seconds),
        )
        for one in view.by_kind
    }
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
        tables=[Table("", headings, sorted(map(list, rows)))],
        about="As one device sees them.",
    )
