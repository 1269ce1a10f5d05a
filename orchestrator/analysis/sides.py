"""The sides of a report, and which is compared with which."""

from dataclasses import dataclass, field

from orchestrator.analysis.merging import kinds_and_parts
from orchestrator.errors import InputError
from orchestrator.records.result import Report, Result
from orchestrator.spec.names import matching


@dataclass(frozen=True)
class Side:
    """One kind of hardware, in one run where runs are kept apart."""

    run: str | None
    hardware: str
    device: str
    results: list[Result] = field(default_factory=list)
    # By the id of a result, those of its nodes or devices.
    parts: dict[str, list[Result]] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.hardware} ({self.run})" if self.run else self.hardware


def sides_of(report: Report) -> list[Side]:
    sides: dict[object, Side] = {}
    for result, parts in kinds_and_parts(report.results):
        if result.hardware:
            blank = Side(result.run, result.hardware, result.case.device)
            side = sides.setdefault((result.run, result.hardware), blank)
            side.results.append(result)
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


def match_ups(sides: list[Side], runs: list[str], baseline: str | None) -> list[tuple[Side, Side]]:
    """Between runs, a kind meets itself where it can. All else meets the first side."""
    if not sides:
        return []
    first = sides[0]
    if baseline is not None:
        names = list(dict.fromkeys(side.hardware for side in sides))
        try:
            chosen = matching(baseline, names)
        except ValueError as error:
            raise InputError(f"--baseline: {error}") from None
        first = next(side for side in sides if side.hardware == chosen)
    between_runs = baseline is None and len(runs) > 1 and all(side.run for side in sides)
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
