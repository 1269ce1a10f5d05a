"""The sections on speed: each metric, peers, latency, scaling, batch size and energy."""

from collections import defaultdict
from dataclasses import fields

from orchestrator.analysis.batches import batch_families, best_batch
from orchestrator.core.workload_spec import OF_PEAK, Metric
from orchestrator.records.evidence import Searched
from orchestrator.records.result import GpuUse, Result, Scaling
from orchestrator.report import words
from orchestrator.report.view import Rows, Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, percent

MAX_NOTES = 20
_INTERVALS = (
    "Each trial is a new process, and the interval comes from the spread between trials and "
    "between cards."
)
_NOTHING_TOLD = GpuUse(**{field.name: None for field in fields(GpuUse)})


def _trials(result: Result) -> str:
    return f"{result.trials} *" if result.imprecision else str(result.trials)


def _busy(result: Result) -> str:
    share = percent(result.busy_share)
    return f"{share}, host-bound" if result.host_bound else share


def _notes(view: View, results: list[Result]) -> list[str]:
    noted = defaultdict(list)
    for result in results:
        for note in result.notes if result.findings else ():
            noted[note].append(result)
    whys = {id(why): why for result in results if (why := result.imprecision)}.values()
    notes = list(dict.fromkeys(f"* {why.text}." for why in whys))
    for note, (first, *others) in noted.items():
        notes.append(f"{view.name(first)}{f' and {len(others)} more' if others else ''}: {note}.")
    if len(notes) > MAX_NOTES:
        notes[MAX_NOTES:] = [f"{len(notes) - MAX_NOTES} more notes are in report.json."]
    return notes


def by_metric(view: View) -> list[Section]:
    """A section for each first metric, with a table for each set of metrics that it heads."""
    groups: dict[str, dict[object, list[Result]]] = defaultdict(lambda: defaultdict(list))
    by_workload: dict[int, list[Result]] = {}
    for result in view.measured:
        if (key := id(result.workload)) not in by_workload:
            by_workload[key] = groups[words.title(result.metric)][result.workload.metrics]
        by_workload[key].append(result)
    sections: list[Section] = []
    for title, tables in groups.items():
        abouts = [result.workload.about for results in tables.values() for result in results]
        about = " ".join(filter(None, dict.fromkeys([*abouts, "" if sections else _INTERVALS])))
        sections.append(Section(title, [], [_figures(view, t) for t in tables.values()], about))
    return sections


def _figures(view: View, results: list[Result]) -> Table:
    first, *others = (metric for metric in results[0].workload.metrics if not metric.is_detail)

    def mean(result: Result, metric: Metric) -> str:
        estimate = result.metrics.get(metric.name)
        return (percent if metric.unit == OF_PEAK else figure)(estimate.mean if estimate else None)

    def row(result: Result) -> list[str]:
        return [
            *(view.labels[result.id], view.place(result), mean(result, first)),
            *(interval(result.figure), percent(result.share_of_peak)),
            *(mean(result, metric) for metric in others),
            *(figure(result.ms_per_sample), percent(result.data_wait_share), _busy(result)),
            _trials(result),
            MISSING if result.throughput else result.conditions.get("transport", MISSING),
        ]

    headings = [
        *("Case", "Hardware", f"{words.heading(first)}#", "95% interval#", "Of peak#"),
        *(f"{words.heading(metric)}#" for metric in others),
        *("ms/sample#", "Data wait#", "Busy#", "Trials#", "Transport"),
    ]
    notes = [] if first.higher_is_better else ["Lower is better."]
    title = "" if view.has_several_places else words.where(results[0])
    return Table(title, headings, Rows(results, row), notes + _notes(view, results))


def peers(view: View) -> Section:
    """A matrix for each node's pairs of GPUs."""
    groups = defaultdict(list)
    for result in view.measured:
        if result.pair:
            groups[result.run, result.node, view.names[result.id].without("devices")].append(result)
    tables = []
    for (run, node, label), results in groups.items():
        cells = {
            frozenset(result.gpus or ()): result.figure.mean for result in results if result.figure
        }
        gpus = sorted({gpu for pair in cells for gpu in pair})
        rows = [
            [f"GPU {a}", *("·" if a == b else figure(cells.get(frozenset((a, b)))) for b in gpus)]
            for a in gpus
        ]
        title = f"{label} on {node}{f' ({run})' if run else ''}, in {results[0].metric.unit}"
        tables.append(Table(title, ["", *(f"GPU {gpu}#" for gpu in gpus)], rows))
    return Section("Peers", tables=tables)


def latency(view: View) -> Section:
    def row(result: Result) -> list[str]:
        assert result.throughput
        assert result.latency_ms
        times = result.latency_ms
        figures = map(figure, (result.throughput.mean, times.p50, times.p90, times.p99))
        return [view.labels[result.id], view.place(result), *figures]

    timed = (r for r in view.measured if r.latency_ms and r.workload.has_latency and r.throughput)
    rows = Rows(list(timed), row)
    headings = ["Case", "Hardware", "Samples/s#", "p50, ms#", "p90, ms#", "p99, ms#"]
    return Section("Latency", tables=[Table("", headings, rows)], about="The time for one batch.")


def scaling(view: View) -> Section:
    def row(item: tuple[Result, Scaling]) -> list[str]:
        result, way = item
        efficiency = percent(way.efficiency.mean), interval(way.efficiency.times(100))
        return [view.labels[result.id], view.place(result), way.kind, *efficiency]

    rows = Rows([(result, way) for result in view.measured for way in result.scaling or ()], row)
    return Section(
        "Scaling efficiency",
        tables=[
            Table("", ["Case", "Hardware", "Scaling", "Efficiency#", "95% interval, %#"], rows)
        ],
        about="Throughput over that of as many single devices. Weak scaling keeps each device's "
        "batch; strong scaling keeps the global batch.",
    )


def best_batches(view: View) -> Section:
    rows = []
    for family in batch_families(view.size_families):
        best = best_batch(family)
        if len(family) > 1 and best.throughput:
            low = best.throughput.low or best.throughput.mean
            close = [
                result
                for result in family
                if result.throughput and (result.throughput.high or 0) >= low
            ]
            rivals = ", ".join(str(result.size) for result in close if result is not best)
            rows.append(
                [
                    *(view.names[best.id].without("size"), view.place(best)),
                    *(str(best.size), figure(best.throughput.mean)),
                    *(rivals or MISSING, "yes" if best is family[-1] else "no"),
                ]
            )
    headings = ["Case", "Hardware", "Best global batch#", "Samples/s#", "Not clearly slower"]
    swept = Table("", [*headings, "Largest measured"], rows)
    return Section("Best batch size", tables=[swept, _searches(view)])


def _searches(view: View) -> Table:
    def outcome(trial: Searched) -> str:
        return figure(trial.value) if trial.value else trial.status.replace("_", " ")

    rows = [
        [
            *(view.labels[result.id], view.place(result)),
            "; ".join(f"{trial.batch}: {outcome(trial)}" for trial in result.searched),
        ]
        for result in view.measured
        if result.searched
    ]
    notes = ["A search's trials have no part in the figures."]
    return Table("Searched for", ["Case", "Hardware", "Batches tried, with samples/s"], rows, notes)


def energy(view: View) -> Section:
    def row(item: tuple[Result, GpuUse]) -> list[str]:
        result, use = item
        return [
            *(view.labels[result.id], view.place(result), figure(use.power_w)),
            *(figure(use.joules_per_sample), figure(use.joules_per_token)),
            *(figure(use.clock_mhz), figure(use.temperature_c)),
            figure(use.memory_mib and use.memory_mib / 1024),
            ", ".join(f"{cause} {share:.0%}" for cause, share in (use.throttled or {}).items())
            or MISSING,
        ]

    told = [
        (result, use)
        for result in view.measured
        if (use := result.telemetry) and use != _NOTHING_TOLD
    ]
    rows = Rows(told, row)
    headings = [
        "Case",
        "Hardware",
        "Watts#",
        "J/sample#",
        "J/token#",
        "MHz#",
        "°C#",
        "Memory, GiB#",
    ]
    return Section(
        "Energy",
        tables=[Table("", [*headings, "Throttled by"], rows)],
        about="The GPUs during the timed steps. The host's own power is not included.",
    )
