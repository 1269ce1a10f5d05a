"""The sides of a report, and which is compared with which."""

from collections import defaultdict
from dataclasses import dataclass, field

from orchestrator.analysis.merging import kinds_and_parts
from orchestrator.core.cards import is_called, is_mentioned, words_of
from orchestrator.errors import InputError
from orchestrator.records.kinds import Traits
from orchestrator.records.result import Report, Result


@dataclass(frozen=True)
class Side:
    """One kind of hardware, in one run where runs are kept apart."""

    run: str | None
    hardware: str
    device: str
    results: list[Result] = field(default_factory=list)
    # By the id of a result, those of its nodes or devices.
    parts: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))

    @property
    def name(self) -> str:
        return f"{self.hardware} ({self.run})" if self.run else self.hardware


def sides_of(report: Report) -> list[Side]:
    sides: dict[object, Side] = {}
    for result, parts in kinds_and_parts(report.results):
        if result.hardware:
            if (key := (result.run, result.hardware)) not in sides:
                sides[key] = Side(result.run, result.hardware, result.case.device)
            side = sides[key]
            side.results.append(result)
            if parts:
                side.parts[result.id] = parts
    order = {run: index for index, run in enumerate(report.runs)}
    return sorted(
        sides.values(),
        key=lambda side: (
            order.get(side.run or "", 0),
            not any(result.speed for result in side.results),
            side.device != "gpu",
        ),
    )


def kinds_called(
    written: str, sides: list[Side], kinds: dict[str, Traits], in_a_text: bool = False
) -> list[str]:
    """The kinds that a user's name for hardware fits best. `in_a_text`, it may have more words."""
    exact, called, mentioned = [], [], []
    for hardware in dict.fromkeys(side.hardware for side in sides):
        device, memory = kinds[hardware]["device"], kinds[hardware].get("memory", "").split()
        gibibytes = float(memory[0]) if memory and memory[0].isdecimal() else None
        if words_of(written) == words_of(hardware):
            exact.append(hardware)
        elif is_called(written, device, gibibytes, hardware.removeprefix(device)):
            called.append(hardware)
        elif in_a_text and is_mentioned(written, device, gibibytes):
            mentioned.append(hardware)
    return exact or called or mentioned


def why_not_one(written: str, matches: list[str], sides: list[Side]) -> str:
    if matches:
        return f"{written!r} matches several: {'; '.join(matches)}. Write more of the name."
    names = dict.fromkeys(side.hardware for side in sides)
    return f"{written!r} matches no hardware. There is: {'; '.join(names)}."


def baseline_of(sides: list[Side], kinds: dict[str, Traits], written: str | None) -> Side:
    """The first side, or the first of the run or hardware that the user named."""
    if written is None:
        return sides[0]
    if of_run := [side for side in sides if written in (side.run, side.name)]:
        return of_run[0]
    matches = kinds_called(written, sides, kinds)
    if len(matches) != 1:
        raise InputError(f"--baseline: {why_not_one(written, matches, sides)}")
    return next(side for side in sides if side.hardware == matches[0])


def match_ups(
    sides: list[Side], runs: list[str], first: Side, is_only_baseline: bool
) -> list[tuple[Side, Side]]:
    """Between runs, a kind meets itself where it can. All else meets the first side."""
    between_runs = not is_only_baseline and len(runs) > 1 and all(side.run for side in sides)
    members = [side for side in sides if side.run == first.run] if between_runs else [first]
    matched = []
    for side in sides:
        if not any(side is other for other in members):
            closest = max(
                members,
                key=lambda other: (other.hardware == side.hardware, other.device == side.device),
            )
            matched.append((closest, side))
    # A kind that a later run lacks must not pass unmentioned.
    for run in (run for run in runs if between_runs and run != first.run):
        met = [side for side, other in matched if other.run == run and other.device == side.device]
        gone = [other for other in members if not any(other is side for side in met)]
        matched += [
            (side, Side(run, side.hardware, side.device))
            for side in gone
            if _is_rival(side, sides, run)
        ]
    return matched


def _is_rival(side: Side, sides: list[Side], run: str) -> bool:
    """Not where one run's CPU is simply held against another's GPU."""
    counts = [sum(side.run == name for side in sides) for name in (side.run, run)]
    return counts != [1, 1] and any(result.speed for result in side.results)
