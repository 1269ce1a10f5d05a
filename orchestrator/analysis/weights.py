"""Weights: each entry's share of the baseline's time, and each case's part of that."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.work import entries_of, remembering_work_key
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError
from orchestrator.records.result import Result
from orchestrator.spec.demand import Weight

Value = TypeVar("Value")
# Three thirds may be written as 33% each.
_ROUNDING = 0.0101


class Weighting(NamedTuple):
    """What the user said of the weights, by the entries' whole names."""

    given: dict[str, Weight]
    # Whether the entries that have no weight here have none at all.
    is_whole: bool = False

    def shares(self, of_the_job: Mapping[str, float]) -> dict[str, float]:
        """Percentages stand as given, and the other entries divide the rest by their weights."""
        fixed = {name: weight.value for name, weight in self.given.items() if weight.is_share}
        weights = {name: weight for name, weight in of_the_job.items() if name not in fixed}
        plain = {name: weight.value for name, weight in self.given.items() if name in weights}
        if self.is_whole and plain:
            weights = dict.fromkeys(weights, 0)
        weights |= plain
        if not (self.given or any(weights.values())):
            weights = dict.fromkeys(weights, 1)
        rest, total = max(0, round(1 - math.fsum(fixed.values()), 9)), sum(weights.values())
        shares = {name: rest * weight / (total or 1) for name, weight in weights.items()} | fixed
        return _normalised({name: shares[name] for name in of_the_job})


def weighting(
    given: Mapping[str, Weight], results: Sequence[Result], origin: str, is_whole: bool = False
) -> Weighting:
    """Checks the user's weights against the entries that there are."""
    if not given:
        return Weighting({})
    of_the_job = job_weights(results)
    named = by_entry(given, list(of_the_job), origin)
    fixed = math.fsum(weight.value for weight in named.values() if weight.is_share)
    others = [name for name in of_the_job if not (name in named and named[name].is_share)]
    if fixed > 1 + _ROUNDING or (fixed < 1 - _ROUNDING and not others):
        raise InputError(f"{origin}: the shares add up to {fixed:.0%}. Make them 100%.")
    checked = Weighting(named, is_whole)
    if not any(checked.shares(of_the_job).values()):
        raise InputError(f"{origin}: no entry has any weight. Give one a weight above 0.")
    return checked


def by_entry(given: Mapping[str, Value], entries: list[str], origin: str) -> dict[str, Value]:
    """Replaces each key by the entry that it names, in whole or by some of its words."""

    def words(text: str) -> set[str]:
        return set(text.casefold().translate(str.maketrans("(),;:", "     ")).split())

    named = {}
    for key, value in given.items():
        matches = [name for name in entries if name == key]
        matches = matches or [name for name in entries if words(key) == words(name)]
        matches = matches or [name for name in entries if words(key) <= words(name)]
        if not matches:
            raise InputError(f"{origin}: there is no entry {key!r}. {suggestion(key, entries)}")
        if matches[1:]:
            raise InputError(
                f"{origin}: {key!r} matches several entries: {'; '.join(matches[:10])}. "
                "Write more of the name."
            )
        if matches[0] in named:
            raise InputError(f"{origin}: {matches[0]} is named twice. Keep one.")
        named[matches[0]] = value
    return named


def job_weights(results: Sequence[Result]) -> dict[str, float]:
    """By entry. Where runs disagree, the first result's counts."""
    weights: dict[str, float] = {}
    for result in results:
        for name, weight in entries_of(result).items():
            weights.setdefault(name, weight)
    return weights


def pair_shares(pairs: Sequence[Pair], weights: Weighting) -> list[dict[str, float]]:
    """For each pair, what it has of each entry that its baseline's result is in."""
    work = remembering_work_key()
    members = [
        (index, entry, work(result))
        for index, (result, _) in enumerate(pairs)
        for entry in entries_of(result)
    ]
    entry_shares = weights.shares(job_weights([result for result, _ in pairs]))
    shares: list[dict[str, float]] = [{} for _ in pairs]
    fractions = divided([(entry, work) for _, entry, work in members])
    for (index, entry, _), fraction in zip(members, fractions, strict=True):
        shares[index][entry] = entry_shares[entry] * fraction
    return shares


def divided(members: list[tuple[str, str]]) -> list[float]:
    """Each member's part of its entry. A member is an entry's name and a `work_key`.

    An entry goes equally to its kinds of work, and each of those equally to its members.
    """
    cases = Counter(members)
    kinds = Counter(entry for entry, _ in cases)
    return [1 / kinds[entry] / cases[entry, work] for entry, work in members]


def summed(shares: Sequence[tuple[str, float]]) -> dict[str, float]:
    """By entry, as shares of their sum."""
    totals: dict[str, float] = defaultdict(float)
    for entry, share in shares:
        totals[entry] += share
    return _normalised(totals)


def _normalised(weights: Mapping[str, float]) -> dict[str, float]:
    total = math.fsum(weights.values()) or 1
    return {name: weight / total for name, weight in weights.items()}


def differ(ours: Mapping[str, float], theirs: Mapping[str, float]) -> bool:
    """In an entry that both have."""
    return any(ours.get(entry, weight) != weight for entry, weight in theirs.items())
