"""Compares sides: which is faster, how sure that is, and what stands in the way of saying so."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.analysis.batches import batch_families, best_batch
from orchestrator.analysis.cost import Pricing
from orchestrator.analysis.gate import gate
from orchestrator.analysis.gate_coverage import Compared
from orchestrator.analysis.intervals import FIRST_STAGE
from orchestrator.analysis.pairing import Pair, differences, pair_up
from orchestrator.analysis.sides import Side, match_ups, sides_of
from orchestrator.analysis.speedup import Speedup, speedup
from orchestrator.records.comparison import (
    CaseComparison,
    CaseSide,
    Comparison,
    Comparisons,
    Unmatched,
    Verdict,
    Which,
)
from orchestrator.records.result import Estimate, Report, Result
from orchestrator.spec.prices import Prices


@dataclass(frozen=True)
class Question:
    margin: float
    baseline: str | None
    best_batch: bool
    max_latency_ms: float | None
    fail_if_slower: float | None
    prices: Prices | None


def compare(report: Report, question: Question) -> Comparisons:
    sides = sides_of(report)
    pricing = question.prices and Pricing(question.prices, sides)
    at_best = question.best_batch or question.max_latency_ms is not None
    compared: list[Compared] = []
    for baseline, candidate in match_ups(sides, report.runs, question.baseline):
        results = [side.results for side in (baseline, candidate)]
        if at_best:
            limit = question.max_latency_ms
            results = [
                [best_batch(family, limit) for family in batch_families(members)]
                for members in results
            ]
        matched, *alone = pair_up(results[0], results[1], at_best)
        pairs = [(a, b) for a, b in matched if a.speed and b.speed]
        # A job's CPU entry beside its GPU sweep is no rival.
        if pairs or baseline.device == candidate.device:
            unmatched = list(_unmatched(matched, *alone))
            unmatched += _passed_over("baseline", baseline, results[0])
            unmatched += _passed_over("candidate", candidate, results[1])
            comparison = _comparison(report, (baseline, candidate), pairs, unmatched, question)
            if pricing:
                comparison = pricing.added_to(comparison, (baseline, candidate), pairs)
            compared.append((comparison, (baseline, candidate), pairs))
    return Comparisons(
        margin=question.margin,
        best_batch=at_best,
        max_latency_ms=question.max_latency_ms,
        comparisons=[comparison for comparison, *_ in compared],
        gate=None
        if question.fail_if_slower is None
        else gate(report, sides, compared, question.fail_if_slower),
    )


def verdict_of(ratio: Estimate | None, margin: float) -> Verdict:
    if ratio is None or ratio.low is None or ratio.high is None:
        return "undecided"
    if 1 - margin <= ratio.low and ratio.high <= 1 + margin:
        return "same"
    return "faster" if ratio.low > 1 else "slower" if ratio.high < 1 else "undecided"


def _comparison(
    report: Report,
    sides: tuple[Side, Side],
    pairs: list[Pair],
    unmatched: list[Unmatched],
    question: Question,
) -> Comparison:
    overall = speedup(pairs) if pairs else None
    ratio = overall.estimate() if overall else None
    verdict = verdict_of(ratio, question.margin)
    more = (
        _more_trials(overall, pairs, question.margin)
        if overall and verdict == "undecided"
        else None
    )
    cannot_win = sorted({case.lacking for case in unmatched if case.required})
    if {"faster": "candidate", "slower": "baseline"}.get(verdict) in cannot_win:
        verdict = "undecided"
    cards = [
        {c for pair in pairs for target in pair[side].trial_speeds for c in target.split()}
        for side in (0, 1)
    ]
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
        cannot_win=cannot_win,
        differences=differences(pairs, report.kinds),
        cautions=_cautions(sides, pairs),
        cases=[_case(pair, question.margin) for pair in pairs],
        unmatched=unmatched,
    )


def _case(pair: Pair, margin: float) -> CaseComparison:
    def side(result: Result) -> CaseSide:
        assert result.figure
        assert result.speed
        return CaseSide(
            result=result.id,
            batch_size=result.case.params.get("batch_size"),
            devices=result.case.devices,
            targets=result.targets,
            metric=result.figure,
            speed=result.speed,
        )

    ratio = speedup([pair]).estimate()
    return CaseComparison(
        case=pair[0].case,
        weight=pair[0].weight,
        baseline=side(pair[0]),
        candidate=side(pair[1]),
        speedup=ratio,
        verdict=verdict_of(ratio, margin),
    )


def _unmatched(
    matched: list[Pair], only_baseline: list[Result], only_candidate: list[Result]
) -> Iterator[Unmatched]:
    def lacks(which: Which, result: Result | None, other: Result | None) -> Iterator[Unmatched]:
        shown = result or other
        assert shown
        if result and result.speed:
            return
        reason = _why(result) if result else "it has no such case, or its network is another"
        yield Unmatched(
            result=shown.id,
            case=shown.case,
            lacking=which,
            status=result.status if result else None,
            reason=reason,
            required=any(member.required for member in (result, other) if member),
            other_finished=bool(other and other.speed),
        )

    everything = [
        *matched,
        *((a, None) for a in only_baseline),
        *((None, b) for b in only_candidate),
    ]
    for a, b in everything:
        yield from lacks("baseline", a, b)
        yield from lacks("candidate", b, a)


def _passed_over(which: Which, side: Side, chosen: list[Result]) -> Iterator[Unmatched]:
    """Batch sizes that went wrong beside the best. One that does not fit is only listed."""
    shown = {result.id for result in chosen}
    for result in side.results:
        if result.id not in shown and result.status not in ("ok", "skipped"):
            counts = result.status != "out_of_memory"
            yield Unmatched(
                result=result.id,
                case=result.case,
                lacking=which,
                status=result.status,
                reason=_why(result),
                required=counts and result.required,
                other_finished=counts,
            )


def _why(result: Result) -> str:
    if result.status == "out_of_memory":
        return "out of memory"
    return f"{result.status}: {result.reason}"


def _cautions(sides: tuple[Side, Side], pairs: list[Pair]) -> list[str]:
    notes = Counter(
        (side.name, note)
        for pair in pairs
        for side, result in zip(sides, pair, strict=True)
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
