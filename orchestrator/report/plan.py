"""A plan as text. Plain strings, so that a plan of any size prints at once."""

from collections import defaultdict

from orchestrator.records.run import PlannedCase
from orchestrator.report import names, words


def plan_text(cases: list[PlannedCase], seconds: float | None = None) -> str:
    planned = [case for case in cases if case.status == "planned"]
    labels = names.labels(planned)
    by_place = defaultdict(list)
    for case in planned:
        by_place[words.where(case)].append(f"  {labels[case.id]}")
    lines = [line for place, listed in by_place.items() for line in (place, *listed)]
    total = f"{words.plural(len(planned), 'case')} to run."
    if seconds:
        total += f" On healthy hardware they take about {words.duration(seconds)}."
    return "\n".join([*lines, *words.skips(cases), f"{total}\n"])
