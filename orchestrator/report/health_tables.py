"""The sections on the hardware's health: slow devices and sustained load."""

from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import figure, plural


def fleet(view: View) -> Section:
    named = [straggler for straggler in view.report.suspects if straggler.is_named]
    lines = [
        f"{straggler.as_fault().text} [{view.labels[straggler.result]}]."
        for straggler in ([] if view.report.acceptance else named)  # whose faults have them
    ]
    if named and view.report.acceptance:
        lines.append("The acceptance's faults have all that is slower than its peers.")
    if cleared := len(view.report.suspects) - len(named):
        lines.append(f"{plural(cleared, 'low figure')} did not come back when measured again.")
    if view.peer_groups and not named:
        lines.insert(0, "Nothing is slower than its peers by more than healthy hardware differs.")
    return Section("Fleet health", lines)


def sustained(view: View) -> Section:
    rows = [
        [
            *(
                view.labels[result.id],
                words.where(result),
                words.duration(verdict.timeline[-1].seconds),
            ),
            *(
                f"{verdict.change:+.1%}",
                f"{verdict.worst:+.1%}",
                "degrades" if verdict.is_fading else "holds",
            ),
            figure(result.telemetry.temperature_c if result.telemetry else None),
        ]
        for result in view.measured
        if (verdict := result.sustained)
    ]
    headings = ["Case", "Hardware", "Under load", "End#", "Worst#", "Verdict", "Hottest, °C#"]
    return Section(
        "Sustained load",
        tables=[Table("", headings, rows)],
        about="All of a node's devices together. Last and slowest minutes, against the first.",
    )
