"""`--fail-if-slower`: has it been shown that nothing is slower than the limit?

To pass, every case's interval must clear the limit. That needs no correction for the number of
cases, since one slow case has to slip through its own test. To fail, some interval must lie
wholly beyond the limit, and those tests do share the chance of a false alarm (Bonferroni).
Anything between is undecided.
"""

import math
from collections.abc import Iterator
from statistics import median

from orchestrator.analysis.changes import (
    Change,
    Samples,
    card_changes,
    case_changes,
    sample_of,
    stragglers,
)
from orchestrator.analysis.gate_coverage import Compared, coverage
from orchestrator.analysis.intervals import FALSE_ALARMS, FIRST_STAGE
from orchestrator.analysis.outliers import where
from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.analysis.speedup import speedup
from orchestrator.records.comparison import Alarm, Gate
from orchestrator.records.hardware import gpu_label, node_label
from orchestrator.records.result import Report

# The chance that a case right at the limit passes.
FALSE_PASSES = 0.05
# Overall, by case, by card, and by case on one card.
_SORTS_OF_ALARM = 4
# On each side, for one case on one of its cards to be tested apart.
MIN_TRIALS_ON_A_CARD = 3
MAX_TRIALS_ADVISED = 1000


def gate(report: Report, sides: list[Side], compared: list[Compared], limit: float) -> Gate:
    found = coverage(report, sides, compared, Gate(limit=limit))
    risk = FALSE_ALARMS / _SORTS_OF_ALARM / max(1, len(compared))
    for comparison, both, pairs in compared:
        if pairs:
            tests = _Tests(report, found, comparison.candidate, risk)
            singles = list(_singly(both, pairs))
            tests.overall(pairs)
            tests.by_case(singles)
            tests.by_card([pair for pair in singles if pair[1].targets > 1])
    return found


class _Tests:
    """Adds one candidate's alarms and doubts to a gate."""

    def __init__(self, report: Report, found: Gate, candidate: str, risk: float) -> None:
        self._report, self._found, self._candidate, self._risk = report, found, candidate, risk
        self._floor = math.log(1 - found.limit)
        self._findings_before = len(found.alarms) + len(found.doubts)

    def overall(self, pairs: list[Pair]) -> None:
        if len(pairs) > 1:
            ratio = speedup(pairs, of_these_cards=True).estimate(1 - 2 * self._risk)
            if ratio.high is not None and ratio.high < 1 - self._found.limit:
                self._alarm(None, f"{1 - ratio.mean:.1%} slower overall")

    def by_case(self, pairs: list[Pair]) -> None:
        changes = case_changes(
            [(sample_of(a), sample_of(b)) for a, b in pairs], [b.case.key() for _, b in pairs]
        )
        for (_, result), change in zip(pairs, changes, strict=True):
            place = f" on {where(result)}" if result.node else ""
            lowest = change.log - change.half_width(FALSE_PASSES)
            if self._is_surely_slower(change, len(pairs)):
                self._alarm(result.id, _in_words(change.log) + place)
            elif not change.noise.is_known:
                reason = f"{_in_words(change.log)}{place}, by one trial, which has no interval"
                self._doubt(result.id, reason, _repeat(FIRST_STAGE))
            elif lowest <= self._floor:
                reason = f"{_in_words(change.log)}{place}, and it may be {_in_words(lowest)}"
                self._doubt(result.id, reason, self._more_trials(change, result.trials, len(pairs)))

    def by_card(self, pairs: list[Pair]) -> None:
        """For results that pool several cards, whose mean can hide a slow one."""
        if not pairs:
            return
        samples = [(sample_of(a), sample_of(b)) for a, b in pairs]
        cards = card_changes(samples)
        has_findings = len(self._found.alarms) + len(self._found.doubts) > self._findings_before
        if has_findings and median(one.log for one in cards.values()) < self._floor:
            return  # all are slower, which the cases have said
        # A card that the baseline never used also has its difference from the others in its change.
        used = {unit for before, _ in samples for unit, _ in before}
        old = {unit: change for unit, change in cards.items() if unit in used}
        new = {unit: change for unit, change in cards.items() if unit not in used}
        named = set()
        for group in filter(None, (old, new)):
            standing_out = set(stragglers(group))
            for unit, change in group.items():
                if self._is_surely_slower(change, len(cards)):
                    self._alarm(None, f"{self._name(unit)} is {_in_words(change.log)}")
                    named.add(unit)
                elif change.log < self._floor and unit in standing_out:
                    reason = f"{self._name(unit)} is {_in_words(change.log)}, by few trials"
                    self._doubt(None, reason, "Run both sides with --set placement=each_device.")
        cells = [
            (result, unit, cell)
            for (_, result), both in zip(pairs, samples, strict=True)
            for unit, cell in _by_unit(both)
            if unit not in named
        ]
        changes = case_changes([cell for *_, cell in cells], [result.id for result, *_ in cells])
        for (result, unit, _), change in zip(cells, changes, strict=True):
            if self._is_surely_slower(change, len(cells)):
                self._alarm(result.id, f"{_in_words(change.log)} on {self._name(unit)}")

    def _is_surely_slower(self, change: Change, among: int) -> bool:
        return change.log + change.half_width(self._risk / among) < self._floor

    def _more_trials(self, change: Change, trials: int, among: int) -> str:
        """Enough to decide it, if the figure stays where it is."""
        room = abs(change.log - self._floor)
        risk = FALSE_PASSES if change.log > self._floor else self._risk / among
        if room:
            # With more trials, Student's quantile comes down too.
            for count in range(max(trials + 1, FIRST_STAGE), MAX_TRIALS_ADVISED):
                degrees = max(change.noise.degrees, 2 * count - 2)
                future = Change(change.log, change.noise._replace(degrees=degrees), 2 / count)
                if future.half_width(risk) < room:
                    return _repeat(count)
        return "It is too close to the limit for trials to decide. Choose another limit."

    def _name(self, unit: str) -> str:
        """Such as `gpu07 GPU 3`."""
        parts, nodes = set(unit.split()), {}
        for node in self._report.nodes:
            if indexes := [gpu.index for gpu in node.gpus if gpu.uuid in parts]:
                nodes[node.name] = indexes
        if not nodes:
            return node_label(unit.split())
        return f"{node_label(list(nodes))} {gpu_label(next(iter(nodes.values())))}"

    def _alarm(self, result: str | None, reason: str) -> None:
        self._found.alarms.append(Alarm(candidate=self._candidate, result=result, reason=reason))

    def _doubt(self, result: str | None, reason: str, remedy: str) -> None:
        self._found.doubts.append(
            Alarm(candidate=self._candidate, result=result, reason=reason, remedy=remedy)
        )


def _in_words(log: float) -> str:
    return f"{abs(math.expm1(log)):.1%} {'slower' if log < 0 else 'faster'}"


def _repeat(trials: int) -> str:
    return f"Run both sides with --set measure.repeats={trials}."


def _singly(sides: tuple[Side, Side], pairs: list[Pair]) -> Iterator[Pair]:
    """Each node or device that has a result of its own: against its own, if the baseline has it."""
    for a, b in pairs:
        earlier = [one for one in sides[0].parts[a.id] if one.speed]
        by_cards = {unit: one for one in earlier for unit in one.trial_speeds}
        by_place = {where(one): one for one in earlier}
        for part in [one for one in sides[1].parts[b.id] if one.speed] or [b]:
            same = (by_cards[unit] for unit in part.trial_speeds if part.node and unit in by_cards)
            yield next(same, by_place.get(where(part), a)), part


def _by_unit(samples: Samples) -> Iterator[tuple[str, Samples]]:
    """The trials on each card that has enough of them on both sides."""
    for unit in dict.fromkeys(unit for unit, _ in samples[1]):
        before, after = ([one for one in sample if one[0] == unit] for sample in samples)
        if min(len(before), len(after)) >= MIN_TRIALS_ON_A_CARD:
            yield unit, (before, after)
