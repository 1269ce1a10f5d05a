"""The speed-up over several cases: a weighted geometric mean of ratios, with its uncertainty.

A card's random effect is shared by all its cases, so twenty cases on eight cards are eight pieces
of evidence, not a hundred. The spread is therefore found by leaving out one card at a time.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from orchestrator.analysis.intervals import stdev, t_quantile
from orchestrator.analysis.pairing import Pair
from orchestrator.records.result import Estimate, Result


@dataclass(frozen=True)
class _Error:
    size: float
    dof: float

    def half_width(self, confidence: float) -> float:
        return self.size * t_quantile(self.dof, confidence) if self.size else 0.0


@dataclass(frozen=True)
class _Term:
    """One case's part in a sum of logarithms."""

    weight: float
    devices: int | None
    by_target: dict[str, float]
    error: _Error


@dataclass(frozen=True)
class Speedup:
    log: float
    # For each side: the error if cases were independent, and the errors that cards bring.
    _sides: list[tuple[_Error, list[_Error], list[_Error]]] | None

    def half_width(self, confidence: float = 0.95) -> float | None:
        """The interval's half-width, in logarithms."""
        if self._sides is None:
            return None
        return math.hypot(
            *(
                # Cases of different widths use the same cards, so those errors add up in full.
                max(
                    apart.half_width(confidence),
                    math.hypot(
                        sum(e.half_width(confidence) for e in shared),
                        _joint(errors).half_width(confidence),
                    ),
                )
                for apart, shared, errors in self._sides
            )
        )

    def estimate(self, confidence: float = 0.95) -> Estimate:
        if (half := self.half_width(confidence)) is None:
            return Estimate(mean=math.exp(self.log))
        mean, low, high = (math.exp(self.log + min(half, 50) * sign) for sign in (0, -1, 1))
        return Estimate(mean=mean, low=low, high=high)


def weights_of(pairs: list[Pair]) -> list[float]:
    """The baseline's weights, which sum to 1."""
    total = sum(a.weight for a, _ in pairs)
    return [a.weight / total if total else 1 / len(pairs) for a, _ in pairs]


def speedup(pairs: list[Pair], of_these_cards: bool = False) -> Speedup:
    """Of the kinds that the cards stand for, or of just the cards that were measured."""
    weighted = list(zip(weights_of(pairs), pairs, strict=True))
    log = sum(weight * (_log_speed(b) - _log_speed(a)) for weight, (a, b) in weighted)
    # On the very same cards, as before and after an upgrade, their random effects cancel.
    same = all(a.targets > 1 and a.trial_speeds.keys() == b.trial_speeds.keys() for a, b in pairs)
    if same and not of_these_cards:
        return Speedup(log, [_errors([_paired(weight, *pair) for weight, pair in weighted])])
    sides = []
    for side in (0, 1):
        results = [pair[side] for pair in pairs]
        known = [_trial_error(result, same) for result in results if result.trials > 1]
        if not known:
            return Speedup(log, None)
        # A case with one trial, as a budget may leave, is taken to be as noisy as the noisiest.
        worst = max(known, key=lambda error: error.size * math.sqrt(error.dof + 1))
        single = _Error(worst.size * math.sqrt(worst.dof + 1), worst.dof)
        terms = []
        for (weight, _), result in zip(weighted, results, strict=True):
            if result.trials < 2:
                error = single
            else:
                error = _trial_error(result, same) if of_these_cards else _own_error(result)
            targets = {"all": 0.0} if of_these_cards else _logs(result)
            terms.append(
                _Term(
                    weight,
                    result.case.devices,
                    targets,
                    _Error(weight * error.size, error.dof),
                )
            )
        sides.append(_errors(terms))
    return Speedup(log, sides)


def _log_speed(result: Result) -> float:
    assert result.speed
    return math.log(result.speed.mean)


def _logs(result: Result) -> dict[str, float]:
    return {target: math.log(fmean(speeds)) for target, speeds in result.trial_speeds.items()}


def _own_error(result: Result) -> _Error:
    """Read back from the result's interval, which allows for cards and for the stopping rule."""
    assert result.speed
    dof = (result.targets if result.targets > 1 else result.trials) - 1
    return _Error((result.speed.spread or 0) / t_quantile(dof), dof)


def _trial_error(result: Result, within_cards: bool) -> _Error:
    """With trials as the target; within each card, if cards ran enough trials to tell."""
    if result.targets == 1:
        return _own_error(result)
    groups = [list(map(math.log, speeds)) for speeds in result.trial_speeds.values()]
    if not within_cards or result.trials - result.targets < 3:
        groups = [[log for speeds in groups for log in speeds]]
    dof = result.trials - len(groups)
    variance = sum((log - fmean(speeds)) ** 2 for speeds in groups for log in speeds) / dof
    return _Error(
        math.sqrt(variance * sum(1 / len(speeds) for speeds in groups)) / len(groups), dof
    )


def _paired(weight: float, a: Result, b: Result) -> _Term:
    before = _logs(a)
    gains = {target: log - before[target] for target, log in _logs(b).items()}
    size = weight * stdev(list(gains.values())) / math.sqrt(len(gains))
    return _Term(weight, a.case.devices, gains, _Error(size, len(gains) - 1))


def _errors(terms: list[_Term]) -> tuple[_Error, list[_Error], list[_Error]]:
    by_width = defaultdict(list)
    for term in terms:
        if len(term.by_target) > 1:
            by_width[term.devices].append(term)
    return (
        _joint([term.error for term in terms]),
        list(map(_jackknife, by_width.values())),
        [term.error for term in terms if len(term.by_target) == 1],
    )


def _jackknife(terms: list[_Term]) -> _Error:
    shifts: dict[str, float] = defaultdict(float)
    for term in terms:
        mean = fmean(term.by_target.values())
        for target, value in term.by_target.items():
            shifts[target] += term.weight * (mean - value) / (len(term.by_target) - 1)
    count = len(shifts)
    return _Error(stdev(list(shifts.values())) * (count - 1) / math.sqrt(count), count - 1)


def _joint(errors: list[_Error]) -> _Error:
    """Of a sum of independent parts, with Welch and Satterthwaite's degrees of freedom."""
    variance = sum(error.size**2 for error in errors)
    spread = sum(error.size**4 / error.dof for error in errors)
    return _Error(math.sqrt(variance), variance**2 / spread if spread else 1)
