"""Comparisons in sentences and tables."""

from collections import defaultdict

from orchestrator.records.comparison import Alarm, CaseSide, Comparison, Comparisons, Value, Which
from orchestrator.records.result import Estimate
from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, plural


def _times(ratio: Estimate) -> str:
    if ratio.low is None or ratio.high is None:
        return f"{ratio.mean:.3f}×"
    return f"{ratio.mean:.3f}× (95% interval {ratio.low:.3f} to {ratio.high:.3f})"


def sentence(one: Comparison, found: Comparisons) -> str:
    if one.speedup is None:
        return f"{one.candidate} and {one.baseline} finished no case in common."
    opening = {
        "faster": f"{one.candidate} is faster than {one.baseline}",
        "slower": f"{one.candidate} is slower than {one.baseline}",
        "same": f"{one.candidate} is the same as {one.baseline}, within {found.margin * 100:g}%",
        "undecided": f"{one.candidate} against {one.baseline} is undecided",
    }[one.verdict]
    how = " at each side's best batch size" * found.best_batch
    how += f" within {found.max_latency_ms:g} ms" if found.max_latency_ms else ""
    unit = "card" if one.cases[0].case.device == "gpu" else "machine"
    text = (
        f"{opening}: {_times(one.speedup)} over {plural(len(one.cases), 'case')} in "
        f"{' and '.join(one.precisions)}{how}, "
        f"from {plural(one.cards[1], unit)} against {one.cards[0]}."
    )
    alone = sum(1 in (case.baseline.targets, case.candidate.targets) for case in one.cases)
    if alone and unit == "card":
        some = (
            "It rests"
            if alone == len(one.cases)
            else f"Of those cases, {alone} rest{'s' * (alone == 1)}"
        )
        text += f" {some} on a single card or set of cards, which speaks only for itself."
    sizes = {(case.candidate.devices, case.baseline.devices) for case in one.cases}
    text += "".join(f" Whole nodes are compared, {a} GPUs against {b}." for a, b in sizes if a != b)
    for which in one.cannot_win:
        text += f" {getattr(one, which)} cannot win: it did not finish a required case."
    if one.more_trials:
        where = f", on other {unit}s," * one.needs_more_cards
        text += f" About {plural(one.more_trials, 'more trial')}{where} would decide it."
    return text


def value_sentence(one: Comparison, value: Value) -> str:
    if value.ratio is None:
        return f"Cost is not compared: {'; '.join(value.missing) or 'no case is in common'}."
    winner = f"{getattr(one, value.winner)} is" if value.winner else "Neither is clearly"
    text = f"{winner} the better buy: for the money, {one.candidate} gives {_times(value.ratio)}."
    if value.break_even is None:
        text += " It would not break even at any price."
    else:
        price = " ".join(filter(None, [figure(value.break_even), value.currency, value.price_unit]))
        text += f" They break even when it costs {price}."
    would = "could" if value.other_weights_change_winner else "would not"
    return f"{text} Other weights {would} change which is ahead."


def headlines(one: Comparison, found: Comparisons) -> list[str]:
    return [sentence(one, found), *([value_sentence(one, one.value)] if one.value else [])]


def sections(view: View) -> list[Section]:
    found = view.comparisons
    return [_section(view, one, found) for one in found.comparisons] if found else []


def _section(view: View, one: Comparison, found: Comparisons) -> Section:
    lines = headlines(one, found)
    lines += [f"Also differs, baseline first: {difference}." for difference in one.differences]
    lines += [f"{caution}." for caution in one.cautions]
    lacking: dict[tuple[Which, str], list[str]] = defaultdict(list)
    for case in one.unmatched:
        lacking[case.lacking, case.reason].append(
            view.labels[case.result] + " (required)" * case.required
        )
    lines += [
        f"Left out, not finished on {getattr(one, which)} ({reason}): {'; '.join(cases)}."
        for (which, reason), cases in lacking.items()
    ]

    def speed(side: CaseSide) -> str:
        return figure(side.speed.mean) + f" at batch {side.batch_size}" * found.best_batch

    names = [view.labels[case.baseline.result] for case in one.cases]
    names = list(map(words.without_batch, names)) if found.best_batch else names
    names = [
        name
        + f", against {case.candidate.devices}" * (case.candidate.devices != case.baseline.devices)
        for name, case in zip(names, one.cases, strict=True)
    ]
    weighted = len({case.weight for case in one.cases}) > 1
    rows = [
        [
            *(name, f"{case.weight:g}" if weighted else MISSING),
            *(speed(case.baseline), speed(case.candidate), f"{case.speedup.mean:.3f}"),
            *(interval(case.speedup), case.verdict),
        ]
        for name, case in zip(names, one.cases, strict=True)
    ]
    headings = [
        "Case",
        "Weight#",
        "Baseline#",
        "Candidate#",
        "Speed-up#",
        "95% interval#",
        "Verdict",
    ]
    tables = [Table("Samples per second", headings, rows)]
    if one.value:
        tables.append(_costs(one, one.value, names))
    return Section(f"{one.candidate} against {one.baseline}", lines, tables)


def _costs(one: Comparison, value: Value, names: list[str]) -> Table:
    def cells(side: CaseSide) -> list[str]:
        cost = side.cost
        if not (cost and cost.per_million_samples and cost.samples_per_unit):
            return [
                figure(cost.hardware_per_hour) if cost else "missing",
                "missing",
                "missing",
                "missing",
                MISSING,
            ]
        return [
            *(figure(cost.hardware_per_hour), figure(cost.electricity_per_hour or None)),
            *(figure(cost.per_million_samples.mean), figure(cost.samples_per_unit.mean)),
            interval(cost.samples_per_unit),
        ]

    rows = [
        [name, getattr(one, which), *cells(getattr(case, which))]
        for name, case in zip(names, one.cases, strict=True)
        if case.case.computes
        for which in ("baseline", "candidate")
    ]
    unit = value.currency or "unit"
    headings = ["Case", "Side", "Hardware/h#", "Electricity/h#", "Per million#", f"Samples/{unit}#"]
    title = f"Cost in {value.currency}" if value.currency else "Cost"
    return Table(
        title, [*headings, "95% interval#"], rows, [f"{text}." for text in value.assumptions]
    )


def gate(view: View) -> Section:
    found = view.comparisons and view.comparisons.gate
    if not found:
        return Section("Gate")

    def line(alarm: Alarm) -> str:
        case = f", {view.labels[alarm.result]}" if alarm.result else ""
        remedy = f" {alarm.remedy}" if alarm.remedy else ""
        return f"{alarm.candidate}{case}: {alarm.reason.rstrip('.')}.{remedy}"

    lines = [f"FAILED: {line(alarm)}" for alarm in found.alarms]
    lines += [f"Cannot tell: {line(doubt)}" for doubt in found.doubts]
    lines = lines or [f"Passed: nothing is more than {found.limit * 100:g}% slower."]
    title = {"passed": "PASS", "failed": "FAIL", "undecided": "UNDECIDED"}[found.outcome]
    return Section(f"Gate: {title}", lines + found.notes)
