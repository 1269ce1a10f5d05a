"""The sections on the hardware's health: acceptance, slow devices and sustained load."""

from collections import defaultdict

from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import figure, plural


def acceptance(view: View) -> Section:
    """Lines that stand alone, so that they can be sent to the vendor as they are."""
    found = view.report.acceptance
    if not found:
        return Section("Acceptance")
    if found.passed:
        # Merged runs may each describe the same hardware.
        nodes = {(node.name, *node.devices) for node in view.report.nodes}
        gpus = {gpu.uuid for node in view.report.nodes for gpu in node.gpus}
        what = f"{plural(len(nodes), 'node')} and {plural(len(gpus), 'GPU')}"
        lines = [f"Checked {what}: all is as expected."]
        if unbounded := sum(not one.min_throughput for one in view.measured):
            lines.append(
                f"{unbounded:,} of {plural(len(view.measured), 'result')} had no least throughput "
                "to reach, so hardware that is all slow alike would pass."
            )
        return Section("Acceptance: PASS", lines)
    cases: dict[str, list[str]] = defaultdict(list)
    for fault in found.faults:
        cases[fault.text] += [view.labels[fault.result]] if fault.result else []
    lines = []
    for text, names in cases.items():
        more = f" and {len(names) - 1} more" * (len(names) > 1)
        lines.append(f"{text.rstrip('.')}{f' [{names[0]}{more}]' if names else ''}.")
    return Section("Acceptance: FAIL", lines)


def fleet(view: View) -> Section:
    named = [one for one in view.report.suspects if one.is_named]
    lines = [f"{one} [{view.labels[one.result]}]." for one in named]
    if cleared := len(view.report.suspects) - len(named):
        lines.append(f"{plural(cleared, 'low figure')} did not come back when measured again.")
    if view.peer_groups and not named:
        lines.insert(0, "Nothing is slower than its peers by more than healthy hardware differs.")
    return Section("Fleet health", lines)


def sustained(view: View) -> Section:
    rows = [
        [
            *(view.labels[one.id], words.where(one), words.duration(found.timeline[-1].seconds)),
            *(
                f"{found.change:+.1%}",
                f"{found.worst:+.1%}",
                "fading" if found.is_fading else "holds",
            ),
            figure(one.telemetry.temperature_c if one.telemetry else None),
        ]
        for one in view.measured
        if (found := one.sustained)
    ]
    headings = ["Case", "Hardware", "Under load", "End#", "Worst#", "Verdict", "Hottest, °C#"]
    return Section(
        "Sustained load",
        tables=[Table("", headings, rows)],
        about="All of a node's devices together. Last and slowest minutes, against the first.",
    )
