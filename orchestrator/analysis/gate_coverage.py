"""What the gate cannot see in figures: the runs, cases, trials and cards that a side lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.records.comparison import Alarm, Comparison, alarm
from orchestrator.records.result import Origin, Report, Result
from orchestrator.records.run import FINISHED
from orchestrator.records.trial import ERRORS

Compared = tuple[Comparison, tuple[Side, Side], list[Pair]]


def coverage(report: Report, sides: list[Side], compared: list[Compared]) -> list[Alarm]:
    origins: dict[str | None, Origin] = dict(zip(report.runs, report.origins, strict=False))
    alarms: list[Alarm] = []
    doubts: list[Alarm] = []
    for comparison, both, pairs in compared:
        alarms += _unfinished_cases(comparison, pairs)
        doubts += _cases_with_no_baseline(comparison, both, pairs)
    if not alarms and not any(pairs for *_, pairs in compared):
        alarms.append(alarm("nothing_measured", "the candidate"))
    return [
        *alarms,
        *doubts,
        *_unfinished_runs(report, origins, compared),
        *_kinds_with_no_baseline(sides, compared),
        *_missing_devices(report, origins, compared),
    ]


def _unfinished_cases(comparison: Comparison, pairs: list[Pair]) -> Iterator[Alarm]:
    for case in comparison.unmatched:
        went_wrong = case.status in ERRORS
        if case.lacking == "candidate" and (case.other_finished or case.required or went_wrong):
            yield alarm("case_unfinished", comparison.candidate, case.result, reason=case.reason)
    if not pairs and any(case.other_finished for case in comparison.unmatched):
        yield alarm("nothing_to_compare", comparison.candidate)


def _cases_with_no_baseline(
    comparison: Comparison, sides: tuple[Side, Side], pairs: list[Pair]
) -> Iterator[Alarm]:
    """A case that did not fit the baseline's memory cannot have become slower."""
    name = comparison.candidate
    for case in comparison.unmatched:
        is_unknown = case.other_finished and case.status != "out_of_memory"
        if case.lacking == "baseline" and (is_unknown or case.status in ERRORS):
            yield alarm("no_baseline_figure", name, case.result, reason=case.reason)
    measured = {card for _, after in pairs for card in after.devices_used}
    for target in dict.fromkeys(target for _, after in pairs for target in after.left_out):
        if not measured.issuperset(target.split()):
            yield alarm("candidate_disturbed", name, target=target)
    for before, _ in pairs:
        if before.disturbed:
            yield alarm("baseline_disturbed", name, before.id)
        if any(part.missing_trials and not part.speed for part in sides[0].parts[before.id]):
            yield alarm("baseline_partial", name, before.id, run=sides[0].run or "the run")
    # Each side's best batch size may be the best of fewer.
    had, has = (sum(result.status != "skipped" for result in side.results) for side in sides)
    if has < had and not any(case.other_finished for case in comparison.unmatched):
        yield alarm("fewer_cases", name, count=has, baseline=had)


def _unfinished_runs(
    report: Report, origins: dict[str | None, Origin], compared: list[Compared]
) -> Iterator[Alarm]:
    doubts: dict[tuple[str | None, str], Alarm] = {}
    for comparison, (baseline, candidate), _ in compared:
        problems = []
        for code, side in (("baseline_unfinished", baseline), ("candidate_unfinished", candidate)):
            ending = origins[side.run].ending if side.run in origins else report.ending
            if ending not in FINISHED:
                problems.append((code, side))
            elif side is candidate and any(result.missing_trials for result in side.results):
                problems.append(("out_of_budget", side))
        before, after = (origins.get(side.run) for side in (baseline, candidate))
        if baseline.run != candidate.run and before and after and before.identity == after.identity:
            problems.append(("same_run", candidate))
        for code, side in problems:
            doubt = alarm(code, comparison.candidate, run=side.run or "the run")
            doubts.setdefault((candidate.run, code), doubt)
    yield from doubts.values()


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
            yield alarm("no_baseline_kind", side.name)


def _tried(results: list[Result]) -> bool:
    return any(result.status != "skipped" or result.missing_trials for result in results)


def _missing_devices(
    report: Report, origins: dict[str | None, Origin], compared: list[Compared]
) -> Iterator[Alarm]:
    """Devices are counted by name, since one that degrades changes its kind."""
    groups: dict[tuple[str | None, str | None, str], list[Compared]] = defaultdict(list)
    for member in compared:
        _, (baseline, candidate), pairs = member
        device = report.kinds[candidate.hardware]["device"]
        is_alike = device == report.kinds[baseline.hardware]["device"]
        if pairs and is_alike and baseline.run != candidate.run:
            groups[baseline.run, candidate.run, device].append(member)
    for (before, after, device), members in groups.items():
        had, has = (origins[run].devices.get(device, 0) for run in (before, after))
        pairs = [pair for *_, paired in members for pair in paired]
        used, uses = ({c for pair in pairs for c in pair[side].devices_used} for side in (0, 1))
        # An idle card is always chosen before a card is used twice for one case.
        ran_out = any(b.trials > len(uses) for _, b in pairs)
        sampled_less = sum(b.trials - a.trials for a, b in pairs) < 0
        if len(uses) < len(used) and (ran_out or sampled_less):
            had, has = len(used), len(uses)
        name = members[0][0].candidate
        if has < had:
            yield alarm("fewer_devices", name, count=has, baseline=had, device=device)
            continue
        yield from _cases_on_fewer_devices(name, members)
        if len(uses) < has:
            yield alarm("sampled_devices", name, count=len(uses), total=has)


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
            yield alarm("fewer_places", name, result, count=has[result], baseline=count)
