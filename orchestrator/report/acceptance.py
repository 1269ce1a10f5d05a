"""An acceptance's verdict, with lines that can be sent to the vendor as they are."""

from collections import defaultdict

from orchestrator.records.findings import Finding
from orchestrator.records.result import Report
from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure

# Of one sort, unless they are about a repair.
MAX_NOTES = 5


def _count(report: Report) -> str:
    assert report.acceptance
    acceptance = report.acceptance
    gpus = {gpu.uuid for node in report.nodes for gpu in node.gpus}
    has_gpus = bool(gpus or acceptance.absent)
    passes = [ok for name, ok in acceptance.devices.items() if name in gpus or not has_gpus]
    total = words.plural(len(passes) + acceptance.absent, "GPU" if has_gpus else "node")
    if any(doubt.code == "no_mark" for doubt in acceptance.doubts):
        return f"{sum(passes):,} of {total} showed no fault"
    return f"{sum(passes):,} of {total} {'passes' if len(passes) == 1 else 'pass'}"


def headline(report: Report) -> str:
    assert report.acceptance
    return f"{report.acceptance.verdict.upper()}: {_count(report)}"


def acceptance(view: View) -> list[Section]:
    if not (found := view.report.acceptance):
        return []
    lines = [f"{_count(view.report)}.", *(fault.text for fault in found.faults)]
    lines += [_line(doubt) for doubt in found.doubts]
    rows = [
        [card.node, str(card.index), card.serial or MISSING, card.uuid, card.pcie_bus_id or MISSING]
        for fault in found.faults
        if fault.parts[1:] and fault.scope != "fleet"
        for card in fault.devices
    ]
    cards = Table(
        "The cards in those groups", ["Node", "GPU#", "Serial", "UUID", "PCI address"], rows
    )
    title = f"Acceptance: {found.verdict.upper()}"
    return [
        Section(title, lines, [cards], tone="plain" if found.passed else "failed"),
        Section("Notes on the acceptance", _notes(found.notes)),
    ]


def _line(found: Finding) -> str:
    """A command ends with no full stop, which would be copied with it."""
    return found.text if found.code == "run_unfinished" else f"{found.text.rstrip('.')}."


def _notes(notes: list[Finding]) -> list[str]:
    by_code = defaultdict(list)
    for note in notes:
        by_code[note.code].append(_line(note))
    lines = []
    for code, texts in by_code.items():
        shown = texts if code in ("gpu_replaced", "failed_before") else texts[:MAX_NOTES]
        more = len(texts) - len(shown)
        lines += [*shown, *([f"report.json has {more:,} more of that sort."] if more else [])]
    return lines


def pass_marks(view: View) -> Section:
    marks = {
        (
            result.case.key(),
            view.report.kinds[result.hardware or ""]["device"],
            result.limit,
        ): result
        for result in view.measured
        if result.mark
    }
    rows = [
        [
            view.names[result.id].without(*["devices"] * bool(result.pair)),
            device,
            figure(limit),
            result.metric.unit,
            result.mark or "",
        ]
        for (_, device, limit), result in marks.items()
    ]
    return Section(
        "Pass marks", tables=[Table("", ["Case", "GPU", "Mark#", "Unit", "Basis"], rows)]
    )
