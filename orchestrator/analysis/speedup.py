"""The speed-up over several cases: how much less device time all of their work takes.

Each case has a share of the baseline's time. The candidate's times for that same work are added up.

A card's random effect is shared by all its cases, so twenty cases on eight cards are eight pieces
of evidence, not a hundred. The spread is therefore found by leaving out one card at a time.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from orchestrator.analysis.intervals import stdev, t_quantile
from orchestrator.analysis.pairing import Pair
from orchestrator.records.estimate import Estimate
from orchestrator.records.result import Result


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
class _SideError:
    # If cases were independent.
    apart: _Error
    # What cards bring, for each width; and the errors of cases that ran on a single target.
    shared: list[_Error]
    single: list[_Error]

    def half_width(self, confidence: float) -> float:
        # Cases of different widths use the same cards, so those errors add up in full.
        of_cards = sum(error.half_width(confidence) for error in self.shared)
        together = math.hypot(of_cards, _joint(self.single).half_width(confidence))
        return max(self.apart.half_width(confidence), together)


@dataclass(slots=True)
class Speedup:
    log: float
    _sides: list[_SideError] | None
    # How far each side's choice of its best figures may have flattered it.
    _optimism: tuple[float, float] = (0, 0)

    def half_width(self, confidence: float = 0.95) -> float | None:
        """The interval's half-width, in logarithms."""
        if self._sides is None:
            return None
        return math.hypot(*(side.half_width(confidence) for side in self._sides))

    def estimate(self, confidence: float = 0.95) -> Estimate:
        if (half := self.half_width(confidence)) is None:
            return Estimate(math.exp(self.log))
        return around(math.exp(self.log), half + self._optimism[1], half + self._optimism[0])


def around(mean: float, below: float, above: float) -> Estimate:
    """From how far the interval reaches each way, in logarithms."""
    low, high = (mean * math.exp(reach) for reach in (-min(below, 50), min(above, 50)))
    return Estimate(mean, low, high)


def devices_used(result: Result) -> int:
    """A CPU case takes the whole of each of its machines."""
    case = result.case
    count = case.nodes if case.device == "cpu" else case.devices
    return count if isinstance(count, int) else 1


def device_time(result: Result) -> float:
    """For one unit of its work, over all its devices."""
    return devices_used(result) * _time(result)


def _time(result: Result) -> float:
    assert result.speed
    return 1 / result.speed.mean


def speedup(
    pairs: list[Pair],
    shares: Sequence[float] | None = None,
    *,
    per_device: bool = False,
    of_these_cards: bool = False,
    optimism: Sequence[tuple[float, float]] = (),
) -> Speedup:
    """Of the kinds that the cards stand for, or of just the cards that were measured."""
    time = device_time if per_device else _time
    shares = shares if shares and any(shares) else [1] * len(pairs)
    times = [share * time(b) / time(a) for share, (a, b) in zip(shares, pairs, strict=True)]
    total = math.fsum(times)
    log = math.log(math.fsum(shares) / total)
    if all(a.trials < 2 for a, _ in pairs):
        return Speedup(log, None)
    # A case's error counts by its share of the candidate's time (the delta method).
    weights = [part / total for part in times]
    weighted = list(zip(weights, pairs, strict=True))
    ours, theirs = (
        math.fsum(weight * both[side] for weight, both in zip(weights, optimism, strict=False))
        for side in (0, 1)
    )
    # On the very same cards, as before and after an upgrade, their random effects cancel.
    same = all(a.targets > 1 and a.trial_speeds.keys() == b.trial_speeds.keys() for a, b in pairs)
    if same and not of_these_cards:
        paired = _errors([_paired(weight, *pair) for weight, pair in weighted])
        return Speedup(log, [paired], (ours, theirs))
    a, b = (
        _side_error([(weight, pair[side]) for weight, pair in weighted], same, of_these_cards)
        for side in (0, 1)
    )
    return Speedup(log, [a, b] if a and b else None, (ours, theirs))


def half_width_of(weighted: list[tuple[float, Result]]) -> float | None:
    """Of a weighted sum of the logarithms of one side's figures. Weights may be negative."""
    error = _side_error(weighted, within_cards=False, of_these_cards=False)
    return error.half_width(0.95) if error else None


def _side_error(
    weighted: list[tuple[float, Result]], within_cards: bool, of_these_cards: bool
) -> _SideError | None:
    # A result that serves two entries is one measurement.
    results = {id(result): result for _, result in weighted}
    weights: dict[int, float] = defaultdict(float)
    for weight, result in weighted:
        weights[id(result)] += weight
    known = [_trial_error(result, within_cards) for result in results.values() if result.trials > 1]
    if not known:
        return None
    # A case with one trial, as a budget may leave, is taken to be as noisy as the noisiest.
    worst = max(known, key=lambda error: error.size * math.sqrt(error.dof + 1))
    single = _Error(worst.size * math.sqrt(worst.dof + 1), worst.dof)
    terms = []
    for key, result in results.items():
        if result.trials < 2:
            error = single
        else:
            error = _trial_error(result, within_cards) if of_these_cards else _own_error(result)
        targets = {"all": 0.0} if of_these_cards else _logs(result)
        scaled = _Error(abs(weights[key]) * error.size, error.dof)
        terms.append(_Term(weights[key], result.case.devices, targets, scaled))
    return _errors(terms)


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


def _errors(terms: list[_Term]) -> _SideError:
    by_width = defaultdict(list)
    for term in terms:
        if len(term.by_target) > 1:
            by_width[term.devices].append(term)
    return _SideError(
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
