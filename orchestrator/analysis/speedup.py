"""The speed-up over several cases: a weighted geometric mean of ratios, with its uncertainty.

A card's luck is shared by all its cases, so twenty cases on eight cards are eight pieces of
evidence, not a hundred. The spread is therefore found by leaving out one card at a time.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

from orchestrator.analysis.intervals import deviation, t_quantile
from orchestrator.analysis.pairing import Pair
from orchestrator.records.result import Estimate, Result


@dataclass(frozen=True)
class _Error:
    size: float
    degrees: float

    def reach(self, confidence: float) -> float:
        return self.size * t_quantile(self.degrees, confidence) if self.size else 0.0


@dataclass(frozen=True)
class _Term:
    """One case's part in a sum of logarithms."""

    weight: float
    devices: int | None
    by_unit: dict[str, float]
    error: _Error


@dataclass(frozen=True)
class Speedup:
    log: float
    # For each side: the error if cases were independent, and the errors that cards bring.
    _sides: list[tuple[_Error, list[_Error], list[_Error]]] | None

    def reach(self, confidence: float = 0.95) -> float | None:
        """The interval's half-width, in logarithms."""
        if self._sides is None:
            return None
        return math.hypot(
            *(
                # Cases of different widths use the same cards, so those errors add up in full.
                max(
                    apart.reach(confidence),
                    math.hypot(
                        sum(e.reach(confidence) for e in shared), _joint(own).reach(confidence)
                    ),
                )
                for apart, shared, own in self._sides
            )
        )

    def estimate(self, confidence: float = 0.95) -> Estimate:
        if (reach := self.reach(confidence)) is None:
            return Estimate(mean=math.exp(self.log))
        mean, low, high = (math.exp(self.log + min(reach, 50) * sign) for sign in (0, -1, 1))
        return Estimate(mean=mean, low=low, high=high)


def weights_of(pairs: list[Pair]) -> list[float]:
    """The baseline's weights, which sum to 1."""
    total = sum(a.weight for a, _ in pairs)
    return [a.weight / total if total else 1 / len(pairs) for a, _ in pairs]


def speedup(pairs: list[Pair]) -> Speedup:
    weighted = list(zip(weights_of(pairs), pairs, strict=True))
    log = sum(weight * (_log_speed(b) - _log_speed(a)) for weight, (a, b) in weighted)
    if any(one.trials < 2 for pair in pairs for one in pair):
        return Speedup(log, None)
    # On the very same cards, as before and after an upgrade, their luck cancels.
    if all(a.targets > 1 and a.trial_speeds.keys() == b.trial_speeds.keys() for a, b in pairs):
        return Speedup(log, [_errors([_paired(weight, *pair) for weight, pair in weighted])])
    sides = ([_term(weight, pair[side]) for weight, pair in weighted] for side in (0, 1))
    return Speedup(log, list(map(_errors, sides)))


def _log_speed(result: Result) -> float:
    assert result.speed
    return math.log(result.speed.mean)


def _logs(result: Result) -> dict[str, float]:
    return {unit: math.log(fmean(own)) for unit, own in result.trial_speeds.items()}


def _term(weight: float, result: Result) -> _Term:
    """The error is read back from the result's interval, which allows for the stopping rule."""
    assert result.speed
    degrees = (result.targets if result.targets > 1 else result.trials) - 1
    error = _Error(weight * (result.speed.spread or 0) / t_quantile(degrees), degrees)
    return _Term(weight, result.case.devices, _logs(result), error)


def _paired(weight: float, a: Result, b: Result) -> _Term:
    before = _logs(a)
    gains = {unit: log - before[unit] for unit, log in _logs(b).items()}
    size = weight * deviation(list(gains.values())) / math.sqrt(len(gains))
    return _Term(weight, a.case.devices, gains, _Error(size, len(gains) - 1))


def _errors(terms: list[_Term]) -> tuple[_Error, list[_Error], list[_Error]]:
    by_width = defaultdict(list)
    for term in terms:
        if len(term.by_unit) > 1:
            by_width[term.devices].append(term)
    on_one_unit = [term.error for term in terms if len(term.by_unit) == 1]
    return (
        _joint([term.error for term in terms]),
        list(map(_jackknife, by_width.values())),
        on_one_unit,
    )


def _jackknife(terms: list[_Term]) -> _Error:
    shifts: dict[str, float] = defaultdict(float)
    for term in terms:
        mean = fmean(term.by_unit.values())
        for unit, value in term.by_unit.items():
            shifts[unit] += term.weight * (mean - value) / (len(term.by_unit) - 1)
    count = len(shifts)
    return _Error(deviation(list(shifts.values())) * (count - 1) / math.sqrt(count), count - 1)


def _joint(errors: list[_Error]) -> _Error:
    """Of a sum of independent parts, with Welch and Satterthwaite's degrees of freedom."""
    variance = sum(error.size**2 for error in errors)
    spread = sum(error.size**4 / error.degrees for error in errors)
    return _Error(math.sqrt(variance), variance**2 / spread if spread else 1)
