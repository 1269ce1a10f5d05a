"""What two sides are compared on: their pairs of results, and what either side lacks."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.analysis.batches import batch_families, best_batch, size_families
from orchestrator.analysis.mix import Mix
from orchestrator.analysis.pairing import Pair, pair_up
from orchestrator.analysis.sides import Side
from orchestrator.analysis.weights import Weighting, job_weights, pair_shares
from orchestrator.analysis.work import entries_of, is_open, remembering_work_key, why
from orchestrator.records.comparison import Unmatched, Which
from orchestrator.records.result import Result

_SIDES: tuple[Which, Which] = ("baseline", "candidate")


class Match(NamedTuple):
    pairs: list[Pair]
    # For each pair: its share of the baseline's time, by entry.
    shares: list[dict[str, float]]
    unmatched: list[Unmatched]
    cannot_win: list[Which]
    # For each pair, where sides chose their best: see `Choice`.
    optimism: list[tuple[float, float]]


def match_cases(
    sides: tuple[Side, Side], weighting: Weighting, at_best: bool, max_latency_ms: float | None
) -> Match:
    """Case with case, or each family of batch sizes at its best."""
    results = [side.results for side in sides]
    if at_best:
        results = [
            [
                best_batch(family, max_latency_ms)
                for family in batch_families(size_families(members))
            ]
            for members in results
        ]
    matched, *alone = pair_up(results[0], results[1], at_best)
    pairs = [(a, b) for a, b in matched if a.speed and b.speed]
    unmatched = list(_unmatched(matched, *alone))
    for which, side, chosen in zip(_SIDES, sides, results, strict=True):
        unmatched += _passed_over(which, side.results, chosen)
    barred = {case.lacking for case in unmatched if case.required}
    weights = weighting.shares(job_weights(sides[0].results + sides[1].results))
    for index, which in enumerate(_SIDES):
        lacks = [pair[index] for pair in matched if pair[1 - index].speed and not pair[index].speed]
        if _cannot_do_some(
            [r for r in lacks if any(map(weights.get, entries_of(r)))], results[index]
        ):
            barred.add(which)
    return Match(pairs, pair_shares(pairs, weighting), unmatched, sorted(barred), [])


def _cannot_do_some(lacking: list[Result], results: list[Result]) -> bool:
    """Whether the work of any of these is beyond the side in every way."""
    if not lacking:
        return False
    work_key = remembering_work_key()
    possible = {work_key(result) for result in results if result.speed or is_open(result)}
    # A run on fewer devices has not shown what more of them could do.
    narrow = (r for r in lacking if r.status != "skipped" or r.case.devices == 1)
    return any(work_key(result) not in possible for result in narrow)


def match_work(mix: Mix) -> Match:
    """Piece with piece. A side that lacks one cannot win, whatever the reason."""
    work, match = mix.work, Match([], [], [], [], [])
    choices = [work.choices(side) for side in work.sides]
    for piece, share, *both in zip(work.pieces, mix.shares, *choices, strict=True):
        ours, theirs = both
        if ours.best and theirs.best:
            match.pairs.append((ours.best, theirs.best))
            match.shares.append({piece.entry: share})
            match.optimism.append((ours.optimism, theirs.optimism))
        for index, (which, side) in enumerate(zip(_SIDES, work.sides, strict=True)):
            choice, ways = both[index], piece.ways.get(side.name, [])
            if choice.best:
                match.unmatched.extend(_passed_over(which, ways, [choice.best]))
                continue
            shown = ways[0] if ways else piece.example
            match.unmatched.append(
                Unmatched(
                    result=shown.id,
                    case=shown.case,
                    lacking=which,
                    status=shown.status if ways else None,
                    reason=choice.cannot or choice.not_run,
                    required=shown.required,
                    other_finished=both[1 - index].best is not None,
                )
            )
            if share and which not in match.cannot_win:
                match.cannot_win.append(which)
    match.cannot_win.sort()
    return match


def _unmatched(
    matched: list[Pair], only_baseline: list[Result], only_candidate: list[Result]
) -> Iterator[Unmatched]:
    def lacks(which: Which, result: Result | None, other: Result | None) -> Iterator[Unmatched]:
        shown = result or other
        assert shown
        if result and result.speed:
            return
        reason = why(result) if result else "it has no such case, or its network is another"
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
        *((a, b) for a, b in matched if not (a.speed and b.speed)),
        *((a, None) for a in only_baseline),
        *((None, b) for b in only_candidate),
    ]
    for a, b in everything:
        yield from lacks("baseline", a, b)
        yield from lacks("candidate", b, a)


def _passed_over(which: Which, results: list[Result], chosen: list[Result]) -> Iterator[Unmatched]:
    """Ways that went wrong beside the best. One that does not fit is only listed."""
    shown = {result.id for result in chosen}
    for result in results:
        if result.id not in shown and result.status not in ("ok", "skipped"):
            counts = result.status != "out_of_memory"
            yield Unmatched(
                result=result.id,
                case=result.case,
                lacking=which,
                status=result.status,
                reason=why(result),
                required=counts and result.required,
                other_finished=counts,
            )
