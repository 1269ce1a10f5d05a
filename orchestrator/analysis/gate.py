"""`--fail-if-slower`: is anything on the cards that were measured surely slower than allowed?"""

from collections.abc import Iterator

from orchestrator.analysis.intervals import FALSE_ALARMS
from orchestrator.analysis.outliers import where
from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.analysis.speedup import speedup
from orchestrator.records.comparison import Alarm, Comparison, Gate

Compared = tuple[Comparison, tuple[Side, Side], list[Pair]]


def gate(compared: list[Compared], limit: float) -> Gate:
    """The chance of a false alarm is shared among the tests (Bonferroni): half for the overall."""
    overall = [(one.candidate, pairs) for one, _, pairs in compared if len(pairs) > 1]
    single = [(one.candidate, [p]) for one, sides, pairs in compared for p in _singly(sides, pairs)]
    alarms: list[Alarm] = []
    doubts: list[Alarm] = []
    for tests in (overall, single):
        for name, pairs in tests:
            # One tail of a two-sided interval.
            confidence = 1 - FALSE_ALARMS / len(tests)
            ratio = speedup(pairs, of_these_cards=True).estimate(confidence)
            if ratio.mean < 1 - limit:
                tested = pairs[0][1] if len(pairs) == 1 else None
                place = f" on {where(tested)}" if tested and tested.node else ""
                reason = f"{1 - ratio.mean:.1%} slower{place}"
                alarm = Alarm(candidate=name, result=tested.id if tested else None, reason=reason)
                (alarms if (ratio.high or 0) < 1 - limit else doubts).append(alarm)
    for comparison, _, pairs in compared:
        name = comparison.candidate
        for one in comparison.unmatched:
            if one.lacking == "candidate" and (one.other_finished or one.required):
                alarms.append(Alarm(candidate=name, result=one.result, reason=one.reason))
        if not pairs and any(one.other_finished for one in comparison.unmatched):
            alarms.append(Alarm(candidate=name, result=None, reason="no case to compare"))
    if not single and not alarms:
        alarms.append(Alarm(candidate="the candidate", result=None, reason="nothing was measured"))
    return Gate(limit=limit, alarms=alarms, doubts=doubts)


def _singly(sides: tuple[Side, Side], pairs: list[Pair]) -> Iterator[Pair]:
    """Each node or device that has a result of its own, so that one bad card cannot hide."""
    for a, b in pairs:
        before = {(one.node, str(one.gpus)): one for one in sides[0].parts[a.id] if one.speed}
        for part in [one for one in sides[1].parts[b.id] if one.speed] or [b]:
            yield before.get((part.node, str(part.gpus)), a), part
