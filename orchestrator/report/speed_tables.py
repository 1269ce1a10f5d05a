"""The sections on speed: throughput, latency, scaling, batch size, bandwidth and energy."""

from collections import defaultdict

from orchestrator.analysis.batches import batch_families, best_batch
from orchestrator.records.result import Result
from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, percent

MOST_NOTES = 20


def _trials(result: Result) -> str:
    return f"{result.trials}{' *' * bool(result.shortfall)}"


def _notes(view: View, results: list[Result]) -> list[str]:
    noted = defaultdict(list)
    for result in results:
        for note in result.notes:
            noted[note].append(result)
    notes = [f"* {why}." for why in dict.fromkeys(one.shortfall for one in results) if why]
    for note, (first, *others) in noted.items():
        notes.append(f"{view.name(first)}{f' and {len(others)} more' if others else ''}: {note}.")
    if len(notes) > MOST_NOTES:
        notes[MOST_NOTES:] = [f"{len(notes) - MOST_NOTES} more notes are in report.json."]
    return notes


def throughput(view: View) -> Section:
    results = [result for result in view.measured if result.throughput]
    places = {words.where(result) for result in view.measured}
    rows = [
        [
            *(view.labels[one.id], view.place(one), figure(one.throughput.mean)),
            *(
                interval(one.throughput),
                figure(one.tokens_per_second.mean if one.tokens_per_second else None),
            ),
            *(figure(one.ms_per_sample), percent(one.data_wait_share)),
            _trials(one),
        ]
        for one in results
        if one.throughput
    ]
    headings = [
        "Case",
        "Hardware",
        "Samples/s#",
        "95% interval#",
        "Tokens/s#",
        "ms/sample#",
        "Data wait#",
        "Trials#",
    ]
    return Section(
        "Throughput",
        tables=[
            Table(min(places) if len(places) == 1 else "", headings, rows, _notes(view, results))
        ],
        about="Samples per second over all of a case's devices. Each trial is a new process, and "
        "the interval comes from the spread between trials and between cards.",
    )


def latency(view: View) -> Section:
    rows = [
        [
            *(view.labels[one.id], view.place(one), figure(one.throughput.mean)),
            *(figure(ms) for _, ms in one.latency_ms),
        ]
        for one in view.measured
        if one.latency_ms and one.throughput and one.case.serves
    ]
    headings = ["Case", "Hardware", "Samples/s#", "p50, ms#", "p90, ms#", "p99, ms#"]
    return Section("Latency", tables=[Table("", headings, rows)], about="The time for one batch.")


def scaling(view: View) -> Section:
    rows = [
        [
            *(view.labels[one.id], view.place(one), found.kind, percent(found.efficiency.mean)),
            interval(found.efficiency.times(100)),
        ]
        for one in view.measured
        for found in one.scaling or ()
    ]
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
    for family in batch_families(view.by_kind):
        best = best_batch(family)
        if len(family) > 1 and best.throughput:
            low = best.throughput.low or best.throughput.mean
            close = [one for one in family if one.throughput and (one.throughput.high or 0) >= low]
            rivals = ", ".join(str(one.case.global_batch_size) for one in close if one is not best)
            rows.append(
                [
                    *(words.without_batch(view.labels[best.id]), view.place(best)),
                    *(str(best.case.global_batch_size), figure(best.throughput.mean)),
                    *(rivals or MISSING, "yes" if best is family[-1] else "no"),
                ]
            )
    headings = ["Case", "Hardware", "Best global batch#", "Samples/s#", "Not clearly slower"]
    return Section("Best batch size", tables=[Table("", [*headings, "Largest measured"], rows)])


def bandwidth(view: View) -> Section:
    results = [result for result in view.measured if result.bandwidth]
    rows = [
        [
            *(view.labels[one.id], words.where(one), figure(one.bandwidth.mean)),
            *(interval(one.bandwidth), figure(1000 * (one.seconds_per_step or 0)), _trials(one)),
            one.conditions.get("transport", MISSING),
        ]
        for one in results
        if one.bandwidth
    ]
    headings = ["Case", "Hardware", "GB/s#", "95% interval#", "ms/step#", "Trials#", "Transport"]
    return Section(
        "Bandwidth",
        tables=[Table("", headings, rows, _notes(view, results))],
        about="With no compute: what each device pushes and pulls through a kvstore, or the bus "
        "bandwidth of an all-reduce.",
    )


def energy(view: View) -> Section:
    rows = [
        [
            *(view.labels[one.id], view.place(one), figure(use.power_w)),
            *(figure(use.joules_per_sample), figure(use.clock_mhz), figure(use.temperature_c)),
            *(percent(use.utilisation), figure(use.memory_mib and use.memory_mib / 1024)),
            ", ".join(f"{cause} {share:.0%}" for cause, share in (use.throttled or {}).items())
            or MISSING,
        ]
        for one in view.measured
        if (use := one.telemetry) and any(value is not None for _, value in use)
    ]
    headings = ["Case", "Hardware", "Watts#", "J/sample#", "MHz#", "°C#", "Busy#", "Memory, GiB#"]
    return Section(
        "Energy",
        tables=[Table("", [*headings, "Held down by"], rows)],
        about="The GPUs during the timed steps. The host's own power is not included.",
    )
