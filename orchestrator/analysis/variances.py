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

from orchestrator.analysis.intervals import stdev

# However alike cases look, the others never count for more degrees of freedom than this.
MAX_BORROWED = 50
# The chance that any case of ordinary noise is taken for a noisier one, which borrows nothing.
FALSE_OUTLIERS = 0.02
_SMALLEST = 1e-12


class Variance(NamedTuple):
    value: float
    # None were left if this is under 1.
    dof: float

    @property
    def is_known(self) -> bool:
        return self.dof >= 1


def moderated(variances: list[Variance], groups: Sequence[Hashable]) -> list[Variance]:
    """Those of a group, such as one case on many cards, are pooled first.

    One that is not known, as from a single trial, is taken to be the largest of the others.
    """
    members = defaultdict(list)
    for variance, group in zip(variances, groups, strict=True):
        if variance.is_known:
            members[group].append(variance)
    shared = {group: _pooled(in_group) for group, in_group in members.items()}
    # With exponential noise, no trial of them all is likely to be more standard deviations out.
    furthest = math.log(max(1, sum(variance.dof for variance in shared.values())) / FALSE_OUTLIERS)

    def borrowing(variance: Variance, others: Variance, together: Variance) -> Variance:
        is_outlier = variance.value * variance.dof > others.value * (2 * variance.dof + furthest**2)
        return variance if is_outlier else together

    if len(shared) > 1:
        prior = _common(list(shared.values()))
        shared = {
            key: borrowing(variance, prior, _pooled([variance, prior]))
            for key, variance in shared.items()
        }
    largest = max(shared.values(), default=Variance(0, 0))
    return [
        borrowing(variance, shared[group], shared[group])
        if variance.is_known
        else shared.get(group, largest)
        for variance, group in zip(variances, groups, strict=True)
    ]


def _pooled(variances: list[Variance]) -> Variance:
    dof = sum(variance.dof for variance in variances)
    return Variance(sum(variance.value * variance.dof for variance in variances) / dof, dof)


def _common(variances: list[Variance]) -> Variance:
    """The prior, by matching the mean and variance of the logarithms (Smyth's section 6.2)."""
    from scipy.special import digamma, zeta  # slow to import

    def bias(dof: float) -> float:
        return float(digamma(dof / 2)) - math.log(dof / 2)

    logs = [math.log(max(variance.value, _SMALLEST)) - bias(variance.dof) for variance in variances]
    by_chance = fmean(zeta(2, variance.dof / 2) for variance in variances)
    excess = stdev(logs) ** 2 - by_chance
    # It equals trigamma(dof / 2), and trigamma(x) is close to 1/x + 1/(2x²).
    dof = (1 + math.sqrt(1 + 2 * excess)) / excess if excess > 0 else math.inf
    others = sum(variance.dof for variance in variances) - max(
        variance.dof for variance in variances
    )
    dof = min(dof, others, MAX_BORROWED)
    return Variance(math.exp(fmean(logs) + bias(dof)), dof)
