"""Compares sides: which is faster, how sure that is, and what stands in the way of saying so."""

import math
from collections import Counter

from orchestrator.analysis.gate import gate
from orchestrator.analysis.gate_coverage import Compared
from orchestrator.analysis.intervals import FIRST_STAGE
from orchestrator.analysis.matches import Match, match_cases, match_work
from orchestrator.analysis.offers import market
from orchestrator.analysis.pairing import Pair, differences
from orchestrator.analysis.purchase import Tender
from orchestrator.analysis.question import Question, Weigher
from orchestrator.analysis.sides import Side, baseline_of, match_ups, sides_of
from orchestrator.analysis.speedup import Speedup, speedup
from orchestrator.analysis.weights import differ, job_weights, summed
from orchestrator.records.comparison import (
    CaseComparison,
    CaseSide,
    Comparison,
    Comparisons,
    Verdict,
)
from orchestrator.records.estimate import Estimate
from orchestrator.records.result import Report, Result


def compare(report: Report, question: Question) -> Comparisons:
    comparisons = Comparisons(
        margin=question.margin,
        best_batch=question.freedom != "nothing",
        best_way=question.freedom == "way",
        max_latency_ms=question.max_latency_ms,
        comparisons=[],
    )
    sides = sides_of(report)
    if not sides:
        limit = question.fail_if_slower
        failed = None if limit is None else gate(report, [], [], limit)
        return comparisons.model_copy(update={"gate": failed})
    baseline = baseline_of(sides, report.kinds, question.baseline)
    weigher = Weigher(question, [baseline, *sides])
    compared = _compare_sides(report, sides, baseline, question, weigher)
    update: dict[str, object] = {"comparisons": [comparison for comparison, *_ in compared]}
    if question.prices:
        utilisation = question.demand.utilisation if question.demand else None
        offered = market(question.prices, report, sides, baseline, utilisation)
        mix = weigher.mix(offered.sides, must_have_work=True)
        tender = Tender(offered, mix, question.demand, question.margin)
        update = {
            "comparisons": [tender.priced(*member) for member in compared],
            "recommendation": tender.recommendation,
            "offers": tender.offers(),
            "purchase": tender.purchase(),
        }
    if question.fail_if_slower is not None:
        if question.is_about_work:
            compared = _compare_sides(report, sides, baseline, question.for_the_gate(), weigher)
        update["gate"] = gate(report, sides, compared, question.fail_if_slower)
    return comparisons.model_copy(update=update)


def _compare_sides(
    report: Report, sides: list[Side], first: Side, question: Question, weigher: Weigher
) -> list[Compared]:
    compared = []
    is_only_baseline = question.baseline is not None or question.prices is not None
    for both in match_ups(sides, report.runs, first, is_only_baseline):
        if question.is_about_work:
            match = match_work(weigher.mix(both))
        else:
            at_best = question.freedom == "batch"
            match = match_cases(both, weigher.weighting, at_best, question.max_latency_ms)
        # A job's CPU entry beside its GPU sweep is no rival.
        if match.pairs or both[0].device == both[1].device:
            compared.append((_comparison(report, both, match, question), both, match.pairs))
    return compared


def verdict_of(ratio: Estimate | None, margin: float) -> Verdict:
    if ratio is None or ratio.low is None or ratio.high is None:
        return "undecided"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "same"
    return "faster" if ratio.low > 1 else "slower" if ratio.high < 1 else "undecided"


def _comparison(
    report: Report, sides: tuple[Side, Side], match: Match, question: Question
) -> Comparison:
    pairs, any_way = match.pairs, question.freedom == "way"
    shares = [sum(by_entry.values()) for by_entry in match.shares]
    total = sum(shares) or 1
    overall = speedup(pairs, shares, per_device=True, optimism=match.optimism) if pairs else None
    ratio = overall.estimate() if overall else None
    verdict = verdict_of(ratio, question.margin)
    more = (
        _more_trials(overall, pairs, question.margin)
        if overall and verdict == "undecided"
        else None
    )
    favoured = {"faster": ["candidate"], "slower": ["baseline"], "same": ["baseline", "candidate"]}
    if set(favoured.get(verdict, ())).intersection(match.cannot_win):
        verdict = "undecided"
    ours, theirs = (job_weights(side.results) for side in sides)
    cards = [{c for pair in pairs for c in pair[side].devices_used} for side in (0, 1)]
    return Comparison(
        baseline=sides[0].name,
        candidate=sides[1].name,
        speedup=ratio,
        verdict=verdict,
        more_trials=more,
        needs_more_cards=bool(more)
        and any(_cards_dominate(result) for pair in pairs for result in pair),
        precisions=sorted(
            {result.precision for pair in pairs for result in pair if result.precision}
        ),
        cards=(len(cards[0]), len(cards[1])),
        cannot_win=match.cannot_win,
        weights=summed([item for by_entry in match.shares for item in by_entry.items()]),
        has_other_weights=not question.sets_weights and differ(ours, theirs),
        differences=differences(pairs, report.kinds, any_way),
        cautions=_cautions(sides, pairs),
        cases=[
            _case(pair, share / total, question.margin, any_way)
            for pair, share in zip(pairs, shares, strict=True)
        ],
        unmatched=match.unmatched,
    )


def _case(pair: Pair, share: float, margin: float, per_device: bool) -> CaseComparison:
    ratio, (ours, theirs) = speedup([pair], per_device=per_device).estimate(), pair
    return CaseComparison(
        case=ours.case,
        weight=ours.weight,
        share=share,
        baseline=_case_side(ours),
        candidate=_case_side(theirs),
        speedup=ratio,
        verdict=verdict_of(ratio, margin),
    )


def _case_side(result: Result) -> CaseSide:
    figure, speed, use = result.figure, result.speed, result.telemetry
    assert figure
    assert speed
    return CaseSide(
        result=result.id,
        batch_size=result.case.params.get("batch_size"),
        precision=result.precision,
        devices=result.case.devices,
        host_bound=result.host_bound,
        targets=result.targets,
        metric=figure,
        speed=speed,
        kwh_per_million_tokens=use.kwh_per_million_tokens if use else None,
    )


def _cautions(sides: tuple[Side, Side], pairs: list[Pair]) -> list[str]:
    notes = Counter(
        (side.name, note)
        for pair in pairs
        for side, result in zip(sides, pair, strict=True)
        if result.findings
        for note in result.notes
    )
    return [
        f"{name}, in {count} of {len(pairs)} cases: {note}"
        for (name, note), count in notes.most_common(10)
    ]


def _more_trials(overall: Speedup, pairs: list[Pair], margin: float) -> int:
    """Enough for the interval to clear 1 or fit the margin, if the figure stays where it is."""
    trials = [result.trials for pair in pairs for result in pair]
    if (half_width := overall.half_width()) is None:
        return sum(max(0, FIRST_STAGE - count) for count in trials)
    needed = max(abs(overall.log), math.log1p(margin) - abs(overall.log))
    return max(1, math.ceil(sum(trials) * ((half_width / needed) ** 2 - 1)))


def _cards_dominate(result: Result) -> bool:
    """The interval over several cards narrows with more cards, and little with more trials."""
    return 1 < result.targets < result.trials
