"""The sides of a report, and which is compared with which."""

from collections import defaultdict
from dataclasses import dataclass

from orchestrator.analysis.merging import by_kind
from orchestrator.errors import InputError
from orchestrator.records.result import Report, Result
from orchestrator.spec.names import matching


@dataclass(frozen=True)
class Side:
    """One kind of hardware, in one run where runs are kept apart."""

    run: str | None
    hardware: str
    results: list[Result]

    @property
    def name(self) -> str:
        return f"{self.hardware} ({self.run})" if self.run else self.hardware

    @property
    def device(self) -> str:
        return self.results[0].case.device


def sides_of(report: Report) -> list[Side]:
    groups = defaultdict(list)
    for result in by_kind(report.results):
        if result.hardware:
            groups[result.run, result.hardware].append(result)
    sides = [Side(run, hardware, results) for (run, hardware), results in groups.items()]
    order = {run: index for index, run in enumerate(report.runs)}
    return sorted(
        sides,
        key=lambda side: (
            order.get(side.run or "", 0),
            not any(result.speed for result in side.results),
            side.device != "gpu",
        ),
    )


def match_ups(sides: list[Side], baseline: str | None) -> list[tuple[Side, Side]]:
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
    runs = list(dict.fromkeys(side.run for side in sides))
    between_runs = baseline is None and len(runs) > 1 and None not in runs
    own = [side for side in sides if side.run == first.run] if between_runs else [first]
    found = []
    for side in sides:
        if not any(side is one for one in own):
            closest = max(
                own, key=lambda one: (one.hardware == side.hardware, one.device == side.device)
            )
            found.append((closest, side))
    return found
