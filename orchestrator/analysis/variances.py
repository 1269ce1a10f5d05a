"""Lets many cases lend each other evidence about their noise.

A few trials say little about a variance, so among hundreds of cases some look noisy by chance.
Each variance is therefore drawn towards the common one, as far as the cases prove to be alike.
This is the moderated variance of Smyth, "Linear models and empirical Bayes methods for assessing
differential expression in microarray experiments" (2004).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import fmean
from typing import NamedTuple

from orchestrator.analysis.intervals import deviation

# However alike cases look, the others never count for more degrees of freedom than this.
MAX_BORROWED = 50
# The chance that any case of ordinary noise is taken for a noisier one, which borrows nothing.
FALSE_OUTLIERS = 0.02
_SMALLEST = 1e-12


class Variance(NamedTuple):
    value: float
    # None were left if this is under 1.
    degrees: float

    @property
    def is_known(self) -> bool:
        return self.degrees >= 1


def moderated(variances: list[Variance], groups: Sequence[Hashable]) -> list[Variance]:
    """Those of a group, such as one case on many cards, are pooled first.

    One that is not known, as from a single trial, is taken to be the largest of the others.
    """
    members = defaultdict(list)
    for variance, group in zip(variances, groups, strict=True):
        if variance.is_known:
            members[group].append(variance)
    shared = {group: _pooled(own) for group, own in members.items()}
    # With exponential noise, no trial of them all is likely to be more deviations out than this.
    furthest = math.log(max(1, sum(one.degrees for one in shared.values())) / FALSE_OUTLIERS)

    def borrowing(own: Variance, others: Variance, together: Variance) -> Variance:
        is_outlier = own.value * own.degrees > others.value * (2 * own.degrees + furthest**2)
        return own if is_outlier else together

    if len(shared) > 1:
        prior = _common(list(shared.values()))
        shared = {key: borrowing(own, prior, _pooled([own, prior])) for key, own in shared.items()}
    largest = max(shared.values(), default=Variance(0, 0))
    return [
        borrowing(own, shared[group], shared[group]) if own.is_known else shared.get(group, largest)
        for own, group in zip(variances, groups, strict=True)
    ]


def _pooled(variances: list[Variance]) -> Variance:
    degrees = sum(one.degrees for one in variances)
    return Variance(sum(one.value * one.degrees for one in variances) / degrees, degrees)


def _common(variances: list[Variance]) -> Variance:
    """The prior, by matching the mean and variance of the logarithms (Smyth's section 6.2)."""
    from scipy.special import digamma, zeta  # slow to import

    def bias(degrees: float) -> float:
        return float(digamma(degrees / 2)) - math.log(degrees / 2)

    logs = [math.log(max(one.value, _SMALLEST)) - bias(one.degrees) for one in variances]
    by_chance = fmean(zeta(2, one.degrees / 2) for one in variances)
    excess = deviation(logs) ** 2 - by_chance
    # It equals trigamma(degrees / 2), and trigamma(x) is close to 1/x + 1/(2x²).
    degrees = (1 + math.sqrt(1 + 2 * excess)) / excess if excess > 0 else math.inf
    others = sum(one.degrees for one in variances) - max(one.degrees for one in variances)
    degrees = min(degrees, others, MAX_BORROWED)
    return Variance(math.exp(fmean(logs) + bias(degrees)), degrees)
