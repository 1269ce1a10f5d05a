"""Comparisons in sentences and tables."""

from collections import defaultdict
from typing import Literal

from orchestrator.records.comparison import (
    Alarm,
    CaseComparison,
    CaseSide,
    Comparison,
    Comparisons,
    Value,
    Which,
)
from orchestrator.records.result import Estimate
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure, interval, plural


def _times(ratio: Estimate) -> str:
    if ratio.low is None or ratio.high is None:
        return f"{ratio.mean:.3f}×"
    return f"{ratio.mean:.3f}× (95% interval {ratio.low:.3f} to {ratio.high:.3f})"


def sentence(comparison: Comparison, comparisons: Comparisons) -> str:
    candidate, baseline = comparison.candidate, comparison.baseline
    if comparison.speedup is None:
        return f"{candidate} and {baseline} finished no case in common."
    opening = {
        "faster": f"{candidate} is faster than {baseline}",
        "slower": f"{candidate} is slower than {baseline}",
        "same": f"{candidate} is the same as {baseline}, within {comparisons.margin * 100:g}%",
        "undecided": f"{candidate} against {baseline} is undecided",
    }[comparison.verdict]
    how = f" in {' and '.join(comparison.precisions)}" if comparison.precisions else ""
    if comparisons.best_batch:
        how += " at each side's best batch size"
    if comparisons.max_latency_ms:
        how += f" within {comparisons.max_latency_ms:g} ms"
    unit = "card" if comparison.cases[0].case.device == "gpu" else "machine"
    cases = plural(len(comparison.cases), "case")
    text = (
        f"{opening}: {_times(comparison.speedup)} over {cases}{how}, "
        f"from {plural(comparison.cards[1], unit)} against {comparison.cards[0]}."
    )
    alone = sum(1 in (case.baseline.targets, case.candidate.targets) for case in comparison.cases)
    if alone and unit == "card":
        verb = "rests" if alone == 1 else "rest"
        some = "It rests" if alone == len(comparison.cases) else f"Of those cases, {alone} {verb}"
        text += f" {some} on a single card or set of cards, which speaks only for itself."
    sizes = {(case.candidate.devices, case.baseline.devices) for case in comparison.cases}
    text += "".join(f" Whole nodes are compared, {a} GPUs against {b}." for a, b in sizes if a != b)
    for which in comparison.cannot_win:
        text += f" {getattr(comparison, which)} cannot win: it did not finish a required case."
    if comparison.more_trials:
        where = f", on other {unit}s," if comparison.needs_more_cards else ""
        text += f" About {plural(comparison.more_trials, 'more trial')}{where} would decide it."
    return text


def value_sentence(comparison: Comparison, value: Value) -> str:
    if value.ratio is None:
        return f"Cost is not compared: {'; '.join(value.missing) or 'no case is in common'}."
    winner = f"{getattr(comparison, value.winner)} is" if value.winner else "Neither is clearly"
    gives = f"{comparison.candidate} gives {_times(value.ratio)}"
    text = f"{winner} the better buy: for the money, {gives}."
    if value.break_even is None:
        text += " It would not break even at any price."
    else:
        price = " ".join(filter(None, [figure(value.break_even), value.currency, value.price_unit]))
        text += f" They break even when it costs {price}."
    would = "could" if value.other_weights_change_winner else "would not"
    return f"{text} Other weights {would} change which is ahead."


def headlines(comparison: Comparison, comparisons: Comparisons) -> list[str]:
    return [
        sentence(comparison, comparisons),
        *([value_sentence(comparison, comparison.value)] if comparison.value else []),
    ]


def sections(view: View) -> list[Section]:
    comparisons = view.comparisons
    return (
        [_section(view, comparison, comparisons) for comparison in comparisons.comparisons]
        if comparisons
        else []
    )


def _section(view: View, comparison: Comparison, comparisons: Comparisons) -> Section:
    lines = headlines(comparison, comparisons)
    lines += [
        f"Also differs, baseline first: {difference}." for difference in comparison.differences
    ]
    lines += [f"{caution}." for caution in comparison.cautions]
    lacking: dict[tuple[Which, str], list[str]] = defaultdict(list)
    for case in comparison.unmatched:
        lacking[case.lacking, case.reason].append(
            view.labels[case.result] + (" (required)" if case.required else "")
        )
    lines += [
        f"Left out, not finished on {getattr(comparison, which)} ({reason}): {'; '.join(cases)}."
        for (which, reason), cases in lacking.items()
    ]

    def speed(side: CaseSide) -> str:
        batch = f" at batch {side.batch_size}" if comparisons.best_batch and side.batch_size else ""
        return figure(side.metric.mean) + batch

    def unit(case: CaseComparison) -> str:
        metric = case.baseline.metric
        return metric.unit if metric.higher_is_better else f"{metric.unit} (lower is better)"

    def name(case: CaseComparison) -> str:
        is_free = comparisons.best_batch and case.baseline.batch_size
        text = view.names[case.baseline.result].without(*(["size"] if is_free else []))
        if case.candidate.devices != case.baseline.devices:
            text += f", against {case.candidate.devices}"
        return text

    names, units = list(map(name, comparison.cases)), set(map(unit, comparison.cases))
    weighted = len({case.weight for case in comparison.cases}) > 1
    rows = [
        [
            *(name, f"{case.weight:g}" if weighted else MISSING),
            *(
                speed(case.baseline),
                speed(case.candidate),
                unit(case) if len(units) > 1 else MISSING,
            ),
            f"{case.speedup.mean:.3f}",
            *(interval(case.speedup), case.verdict),
        ]
        for name, case in zip(names, comparison.cases, strict=True)
    ]
    headings = [
        "Case",
        "Weight#",
        "Baseline#",
        "Candidate#",
        "Unit",
        "Speed-up#",
        "95% interval#",
        "Verdict",
    ]
    tables = [Table(f"In {min(units)}" if len(units) == 1 else "", headings, rows)]
    if comparison.value:
        tables.append(_costs(comparison, comparison.value, names))
    return Section(f"{comparison.candidate} against {comparison.baseline}", lines, tables)


def _costs(comparison: Comparison, value: Value, names: list[str]) -> Table:
    money = value.currency or "unit"

    def cells(side: CaseSide) -> list[str]:
        cost = side.cost
        if not (cost and cost.for_the_money):
            hardware = figure(cost.hardware_per_hour) if cost else "missing"
            return [hardware, "missing", MISSING, "missing", MISSING, MISSING]
        hourly = figure(cost.hardware_per_hour), figure(cost.electricity_per_hour or None)
        if cost.per_million_samples and cost.samples_per_unit:
            per_million, bought = figure(cost.per_million_samples.mean), cost.samples_per_unit
            unit = f"samples/{money}"
        else:
            per_million, bought = MISSING, cost.for_the_money
            unit = f"{side.metric.unit} at 1 {money}/h"
            if not side.metric.higher_is_better:
                unit += " (lower is better)"
        return [*hourly, per_million, figure(bought.mean), interval(bought), unit]

    rows = [
        [name, getattr(comparison, which), *cells(getattr(case, which))]
        for name, case in zip(names, comparison.cases, strict=True)
        for which in ("baseline", "candidate")
    ]
    headings = ["Case", "Side", "Hardware/h#", "Electricity/h#", "Per million#", "For the money#"]
    title = f"Cost in {value.currency}" if value.currency else "Cost"
    return Table(
        title,
        [*headings, "95% interval#", "Unit"],
        rows,
        [f"{text}." for text in value.assumptions],
    )


def gate(view: View) -> Section:
    decision = view.comparisons and view.comparisons.gate
    if not decision:
        return Section("Gate")

    def line(alarm: Alarm) -> str:
        case = f", {view.labels[alarm.result]}" if alarm.result else ""
        remedy = f" {alarm.remedy}" if alarm.remedy else ""
        return f"{alarm.candidate}{case}: {alarm.reason.rstrip('.')}.{remedy}"

    lines = [f"FAILED: {line(alarm)}" for alarm in decision.alarms]
    lines += [f"Cannot tell: {line(doubt)}" for doubt in decision.doubts]
    lines = lines or [f"Passed: nothing is more than {decision.limit * 100:g}% slower."]
    title = {"passed": "PASS", "failed": "FAIL", "undecided": "UNDECIDED"}[decision.outcome]
    tone: Literal["plain", "failed"] = "plain" if decision.outcome == "passed" else "failed"
    return Section(f"Gate: {title}", [*lines, *map(line, decision.notes)], tone=tone)
