"""What the gate cannot see in figures: the runs, cases, trials and cards that a side lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.records.comparison import Alarm, Comparison, Gate
from orchestrator.records.result import Origin, Report, Result
from orchestrator.records.run import FINISHED

Compared = tuple[Comparison, tuple[Side, Side], list[Pair]]

_SAME_JOB = "Run the same job on both sides."
_SAME_DEVICES = "Run the candidate on all of them, or the baseline on as few."


def coverage(report: Report, sides: list[Side], compared: list[Compared], found: Gate) -> Gate:
    """Adds to the gate, and returns it."""
    origins: dict[str | None, Origin] = dict(zip(report.runs, report.origins, strict=False))
    for comparison, both, pairs in compared:
        found.alarms.extend(_unfinished_cases(comparison, pairs))
        found.doubts.extend(_cases_with_no_baseline(comparison, both, pairs))
    if not found.alarms and not any(pairs for *_, pairs in compared):
        found.alarms.append(Alarm(candidate="the candidate", reason="nothing was measured"))
    found.doubts.extend(_unfinished_runs(report, origins, compared))
    found.doubts.extend(_kinds_with_no_baseline(sides, compared))
    for doubt, note in _missing_devices(report, origins, compared):
        found.doubts.extend([doubt] if doubt else [])
        found.notes.extend([note] if note else [])
    return found


def _unfinished_cases(comparison: Comparison, pairs: list[Pair]) -> Iterator[Alarm]:
    name = comparison.candidate
    for one in comparison.unmatched:
        went_wrong = one.status in ("failed", "timeout")
        if one.lacking == "candidate" and (one.other_finished or one.required or went_wrong):
            yield Alarm(candidate=name, result=one.result, reason=one.reason)
    if not pairs and any(one.other_finished for one in comparison.unmatched):
        yield Alarm(candidate=name, reason="no case to compare")


def _cases_with_no_baseline(
    comparison: Comparison, sides: tuple[Side, Side], pairs: list[Pair]
) -> Iterator[Alarm]:
    """A case that did not fit the baseline's memory cannot have become slower."""

    def doubt(result: str | None, reason: str, remedy: str) -> Alarm:
        return Alarm(candidate=comparison.candidate, result=result, reason=reason, remedy=remedy)

    for one in comparison.unmatched:
        is_unknown = one.other_finished and one.status != "out_of_memory"
        if one.lacking == "baseline" and (is_unknown or one.status in ("failed", "timeout")):
            yield doubt(one.result, f"the baseline has no figure ({one.reason})", _SAME_JOB)
    measured = {card for _, after in pairs for card in _cards(after)}
    for unit in dict.fromkeys(unit for _, after in pairs for unit in after.left_out):
        if not measured.issuperset(unit.split()):
            reason = f"other work disturbed every trial on {unit}"
            yield doubt(None, reason, "Run the candidate again on idle hardware.")
    for before, _ in pairs:
        if before.disturbed:
            reason = "other work disturbed the baseline, which may have hidden a slowdown"
            yield doubt(before.id, reason, "Run the baseline again on idle hardware.")
        if any(one.missing_trials and not one.speed for one in sides[0].parts[before.id]):
            yield doubt(before.id, "the baseline did not measure it everywhere", _resume(sides[0]))
    # Each side's best batch size may be the best of fewer.
    counts = [sum(one.status != "skipped" for one in side.results) for side in sides]
    if counts[1] < counts[0] and not any(one.other_finished for one in comparison.unmatched):
        yield doubt(None, f"it tried {counts[1]} cases, and the baseline {counts[0]}", _SAME_JOB)


def _unfinished_runs(
    report: Report, origins: dict[str | None, Origin], compared: list[Compared]
) -> Iterator[Alarm]:
    found: dict[tuple[str | None, str], Alarm] = {}
    for comparison, (baseline, candidate), _ in compared:
        problems = []
        for which, side in (("the baseline", baseline), ("its run", candidate)):
            ending = origins[side.run].ending if side.run in origins else report.ending
            if ending not in FINISHED:
                problems.append((f"{which} did not finish", _resume(side)))
            elif side is candidate and any(one.missing_trials for one in side.results):
                problems.append(("its budget left trials untaken", _resume(side, " --budget 1h")))
        runs = [origins.get(side.run) for side in (baseline, candidate)]
        if (
            baseline.run != candidate.run
            and all(runs)
            and len({r and r.identity for r in runs}) == 1
        ):
            problems.append(("it is a copy of the baseline's run", "Measure the candidate anew."))
        for reason, remedy in problems:
            doubt = Alarm(candidate=comparison.candidate, reason=reason, remedy=remedy)
            found.setdefault((candidate.run, reason), doubt)
    yield from found.values()


def _resume(side: Side, options: str = "") -> str:
    return f"Finish {side.run or 'the run'} with `orchestrate resume{options}`."


def _kinds_with_no_baseline(sides: list[Side], compared: list[Compared]) -> Iterator[Alarm]:
    """Such as a candidate's GPUs, where the baseline measured only its CPU."""
    sides_in = Counter(side.run for side in sides)
    met = {
        candidate.name
        for _, (baseline, candidate), _ in compared
        if baseline.device == candidate.device or sides_in[candidate.run] == 1
    }
    baselines = {baseline.run for _, (baseline, _), _ in compared}
    for side in sides:
        if side.name not in met and side.run not in baselines and _tried(side.results):
            reason = "the baseline has none of its cases"
            yield Alarm(candidate=side.name, reason=reason, remedy=_SAME_JOB)


def _tried(results: list[Result]) -> bool:
    return any(one.status != "skipped" or one.missing_trials for one in results)


def _missing_devices(
    report: Report, origins: dict[str | None, Origin], compared: list[Compared]
) -> Iterator[tuple[Alarm | None, str | None]]:
    """Doubts and notes. Devices are counted by name, since one that degrades changes its kind."""
    groups: dict[tuple[str | None, str | None, str], list[Compared]] = defaultdict(list)
    for one in compared:
        _, (baseline, candidate), pairs = one
        device = report.kinds[candidate.hardware]["device"]
        is_alike = device == report.kinds[baseline.hardware]["device"]
        if pairs and is_alike and baseline.run != candidate.run:
            groups[baseline.run, candidate.run, device].append(one)
    for (before, after, device), members in groups.items():
        had, has = (origins[run].devices.get(device, 0) for run in (before, after))
        pairs = [pair for *_, own in members for pair in own]
        used, uses = ({c for pair in pairs for c in _cards(pair[side])} for side in (0, 1))
        # An idle card is always chosen before a card is used twice for one case.
        ran_out = any(b.trials > len(uses) for _, b in pairs)
        sampled_less = sum(b.trials - a.trials for a, b in pairs) < 0
        if len(uses) < len(used) and (ran_out or sampled_less):
            had, has = len(used), len(uses)
        name = members[0][0].candidate
        if has < had:
            reason = f"it ran on {has} of the baseline's {had} × {device}"
            yield Alarm(candidate=name, reason=reason, remedy=_SAME_DEVICES), None
            continue
        yield from ((doubt, None) for doubt in _cases_on_fewer_devices(name, members))
        if len(uses) < has:
            yield (
                None,
                (
                    f"{name}: trials ran on {len(uses)} of its {has} devices. "
                    "With placement: each_device, each is measured."
                ),
            )


def _cards(result: Result) -> list[str]:
    return [card for unit in result.trial_speeds for card in unit.split()]


def _cases_on_fewer_devices(name: str, members: list[Compared]) -> Iterator[Alarm]:
    """For cases that have a result for each node or device."""
    had: dict[str, int] = {}
    has: Counter[str] = Counter()
    for _, (baseline, candidate), pairs in members:
        for a, b in pairs:
            before, after = baseline.parts[a.id], candidate.parts[b.id]
            if before and after and (before[0].gpus is None) == (after[0].gpus is None):
                had[a.id] = len(before)
                has[a.id] += len(after)
    for result, count in had.items():
        if has[result] < count:
            reason = f"it ran in {has[result]} of the baseline's {count} places"
            yield Alarm(candidate=name, result=result, reason=reason, remedy=_SAME_DEVICES)
