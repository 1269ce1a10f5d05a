"""Comparisons in sentences and tables."""

from collections import defaultdict
from collections.abc import Callable
from typing import Literal

from orchestrator.core.values import listed
from orchestrator.records.comparison import (
    Alarm,
    CaseComparison,
    CaseSide,
    Comparison,
    Comparisons,
    Cost,
    Which,
)
from orchestrator.records.estimate import Estimate
from orchestrator.report.view import Rows, Section, Table, View
from orchestrator.report.words import (
    MISSING,
    figure,
    in_currency,
    interval,
    percent,
    plural,
    precisions,
    shares,
    unit_of,
)

MAX_SHARES = 20
CaseName = Callable[[CaseComparison], str]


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
    ours, theirs = (
        listed(precisions(getattr(case, which).precision for case in comparison.cases))
        for which in ("candidate", "baseline")
    )
    how = f" in {ours or theirs}" if ours or theirs else ""
    if ours and theirs and ours != theirs:
        how += f" against {theirs}"
    if comparisons.best_way:
        how += ", each side in its best way"
    elif comparisons.best_batch:
        how += " at each side's best batch size"
    if comparisons.max_latency_ms:
        how += f" within {comparisons.max_latency_ms:g} ms"
    unit = "card" if comparison.cases[0].case.device == "gpu" else "machine"
    cases = plural(len(comparison.cases), "case")
    text = (
        f"{opening}: {_times(comparison.speedup)} over {cases}{how}, "
        f"from {plural(comparison.cards[1], unit)} against {comparison.cards[0]}"
    )
    alone = sum(1 in (case.baseline.targets, case.candidate.targets) for case in comparison.cases)
    if alone and unit == "card":
        verb = "rests" if alone == 1 else "rest"
        some = "it rests" if alone == len(comparison.cases) else f"{alone} of them {verb}"
        text += f"; {some} on a single card or set of cards, which speaks only for itself"
    text += "."
    for which in ("candidate", "baseline"):
        if count := sum(getattr(case, which).host_bound for case in comparison.cases):
            text += (
                f" {getattr(comparison, which)} was host-bound in {count} of them, "
                "so there its host was measured more than its GPU."
            )
    if any(case.candidate.devices != case.baseline.devices for case in comparison.cases):
        text += " The sides used different numbers of devices, and this is for each device."
    for which in comparison.cannot_win:
        text += f" {getattr(comparison, which)} cannot win: it did not do all of the work."
    if comparison.more_trials:
        where = f", on other {unit}s," if comparison.needs_more_cards else ""
        text += f" About {plural(comparison.more_trials, 'more trial')}{where} would decide it."
    return text


def headlines(comparison: Comparison, comparisons: Comparisons) -> list[str]:
    lines = [sentence(comparison, comparisons)]
    if comparison.value and (ratio := comparison.value.ratio) and ratio.mean:
        lines.append(f"For the money, at each side's best offer, it gives {_times(ratio)}.")
    return lines


def sections(view: View) -> list[Section]:
    comparisons = view.comparisons
    return (
        [_section(view, comparison, comparisons) for comparison in comparisons.comparisons]
        if comparisons
        else []
    )


def _section(view: View, comparison: Comparison, comparisons: Comparisons) -> Section:
    lines = headlines(comparison, comparisons)
    if len(comparison.weights) > 1:
        lines.append(f"Shares of the baseline's time: {shares(comparison.weights, MAX_SHARES)}.")
    if comparison.has_other_weights:
        lines.append("The candidate's job has other weights, which are not used. See --weight.")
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

    def speed(side: CaseSide, other: CaseSide) -> str:
        text = figure(side.metric.mean)
        if side.batch_size and (comparisons.best_batch or side.batch_size != other.batch_size):
            text += f" at batch {side.batch_size}"
        if comparisons.best_way and side.devices != 1:
            text += f" on {side.devices}"
        if side.precision and side.precision != other.precision:
            text += f" in {listed(precisions([side.precision]))}"
        return f"{text}, host-bound" if side.host_bound else text

    def unit(case: CaseComparison) -> str:
        return unit_of(case.baseline.metric)

    def name(case: CaseComparison) -> str:
        ours, theirs = case.baseline, case.candidate
        is_free = ours.batch_size and (
            comparisons.best_batch or ours.batch_size != theirs.batch_size
        )
        named, shared = view.names[ours.result], view.names[theirs.result].variant.split(", ")
        # Where the precisions differ, each side's cell has its own.
        in_cell = precisions([ours.precision]) if ours.precision != theirs.precision else []
        settings = (text for text in named.variant.split(", ") if text and text not in in_cell)
        named = named._replace(
            variant=", ".join(text if text in shared else f"{text} (baseline)" for text in settings)
        )
        if comparisons.best_way and is_free:
            return named.without("size", "devices")
        text = named.without(*(["size"] if is_free else []))
        if case.candidate.devices != case.baseline.devices:
            text += f", against {case.candidate.devices}"
        return text

    def row(case: CaseComparison) -> list[str]:
        return [
            *(name(case), percent(case.share) if weighted else MISSING),
            *(speed(case.baseline, case.candidate), speed(case.candidate, case.baseline)),
            unit(case) if len(units) > 1 else MISSING,
            *(f"{case.speedup.mean:.3f}", interval(case.speedup), case.verdict),
        ]

    units = set(map(unit, comparison.cases))
    weighted = len({round(case.share, 9) for case in comparison.cases}) > 1
    rows = Rows(comparison.cases, row)
    headings = [
        "Case",
        "Share#",
        "Baseline#",
        "Candidate#",
        "Unit",
        "Speed-up#",
        "95% interval#",
        "Verdict",
    ]
    tables = [Table(f"In {min(units)}" if len(units) == 1 else "", headings, rows)]
    if comparisons.purchase:
        tables.append(_costs(comparison, comparisons.purchase.currency, name))
    tables.append(_million_tokens(comparison, comparisons, name))
    return Section(f"{comparison.candidate} against {comparison.baseline}", lines, tables)


def _million_tokens(comparison: Comparison, comparisons: Comparisons, name: CaseName) -> Table:
    rows = []
    for case in comparison.cases:
        for which in ("baseline", "candidate"):
            side: CaseSide = getattr(case, which)
            cost = side.cost.per_million_tokens if side.cost else None
            if cost or side.kwh_per_million_tokens:
                cells = [figure(cost.mean if cost else None), interval(cost)]
                rows.append(
                    [
                        name(case),
                        getattr(comparison, which),
                        *cells,
                        figure(side.kwh_per_million_tokens),
                    ]
                )
    currency = comparisons.purchase.currency if comparisons.purchase else ""
    headings = ["Case", "Side", f"{currency or 'Cost'}#", "95% interval#", "kWh of the GPUs#"]
    return Table("A million output tokens, at the best load level", headings, rows)


def _costs(comparison: Comparison, currency: str, name: CaseName) -> Table:
    def cells(side: CaseSide, cost: Cost) -> list[str]:
        electricity = cost.electricity_per_hour
        hourly = [
            figure(cost.hardware_per_hour),
            "missing" if electricity is None else figure(electricity or None),
        ]
        if samples := cost.per_million_samples:
            return [*hourly, figure(samples.mean), MISSING, interval(samples)]
        if bought := cost.for_the_money:
            return [*hourly, MISSING, f"{figure(bought.mean)} {side.metric.unit}", interval(bought)]
        return [*hourly, MISSING, MISSING, MISSING]

    rows = [
        [name(case), hardware, *cells(side, side.cost)]
        for case in comparison.cases
        for hardware, side in (
            (comparison.baseline, case.baseline),
            (comparison.candidate, case.candidate),
        )
        if side.cost and not side.cost.per_million_tokens
    ]
    headings = [
        *("Case", "Side", "Hardware, an hour#", "Electricity#", "A million samples#"),
        *("Figure for 1 an hour#", "95% interval#"),
    ]
    return Table(
        f"What each case costs at the side's best offer{in_currency(currency)}", headings, rows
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
