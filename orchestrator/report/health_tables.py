"""The sections on the hardware's health: acceptance, slow devices and sustained load."""

from collections import defaultdict

from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import figure, plural


def acceptance(view: View) -> Section:
    """Lines that stand alone, so that they can be sent to the vendor as they are."""
    acceptance = view.report.acceptance
    if not acceptance:
        return Section("Acceptance")
    if acceptance.passed:
        # Merged runs may each describe the same hardware.
        nodes = {(node.name, *node.devices) for node in view.report.nodes}
        gpus = {gpu.uuid for node in view.report.nodes for gpu in node.gpus}
        what = f"{plural(len(nodes), 'node')} and {plural(len(gpus), 'GPU')}"
        lines = [f"Checked {what}: all is as expected."]
        if unbounded := sum(not result.limit for result in view.measured):
            lines.append(
                f"{unbounded:,} of {plural(len(view.measured), 'result')} had no limit "
                "to keep to, so hardware that is all slow alike would pass."
            )
        return Section("Acceptance: PASS", lines, tone="plain")
    cases: dict[str, list[str]] = defaultdict(list)
    for fault in acceptance.faults:
        cases[fault.text] += [view.labels[fault.result]] if fault.result else []
    lines = []
    for text, names in cases.items():
        which = f" [{words.some(names, 1)}]" if names else ""
        lines.append(f"{text.rstrip('.')}{which}.")
    return Section("Acceptance: FAIL", lines, tone="failed")


def fleet(view: View) -> Section:
    named = [straggler for straggler in view.report.suspects if straggler.is_named]
    lines = [
        f"{straggler.as_fault().text} [{view.labels[straggler.result]}]." for straggler in named
    ]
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
