"""What a report found, in a few plain sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.records.comparison import Comparison
from orchestrator.report import verdicts, words
from orchestrator.report.run_tables import still_heating, unfinished
from orchestrator.report.view import Section, View
from orchestrator.report.words import figure, plural

MAX_PEAKS = 4
NOTABLE_DATA_WAIT = 0.1


def findings(view: View) -> Section:
    compared = view.comparisons.comparisons if view.comparisons else []
    lines = list(unfinished(view))
    if len(compared) > 1 and len({comparison.baseline for comparison in compared}) == 1:
        lines += _league(compared)
    elif view.comparisons and compared:
        for comparison in compared:
            lines += verdicts.headlines(comparison, view.comparisons)
            if caveats := _caveats(comparison):
                lines[-1] += f" See below for {' and '.join(caveats)}."
    else:
        lines += _fastest(view)
    return Section("Findings", [*lines, *_scaling(view), *_cautions(view)], tone="plain")


def _caveats(comparison: Comparison) -> list[str]:
    counts = (
        (len(comparison.differences), "other difference", ""),
        (len({case.case.key() for case in comparison.unmatched}), "case", " left out"),
        (len(comparison.cautions), "caution", ""),
    )
    return [plural(count, noun) + ending for count, noun, ending in counts if count]


def _league(compared: list[Comparison]) -> Iterator[str]:
    """With many sides, their order. Each has its own verdict further down."""
    baseline = compared[0].baseline
    ranked = [
        (speedup.mean, comparison.candidate, "candidate" in comparison.cannot_win)
        for comparison in compared
        if (speedup := comparison.speedup)
    ]
    if ranked:
        ranked.append((1, baseline, any("baseline" in other.cannot_win for other in compared)))
        texts = (
            f"{name} {ratio:.2f}×{' (cannot win)' if is_barred else ''}"
            for ratio, name, is_barred in sorted(ranked, reverse=True)
        )
        yield f"By speed: {'; '.join(texts)}."
    for verdict, start in (("same", "As fast as"), ("undecided", "Undecided against")):
        if names := [other.candidate for other in compared if other.verdict == verdict]:
            yield f"{start} {baseline}: {', '.join(names)}."
    if partial := [
        comparison.candidate
        for comparison in compared
        if comparison.unmatched or comparison.differences or comparison.cautions
    ]:
        yield f"Read the verdicts below for what was left out or differs: {', '.join(partial)}."


def _fastest(view: View) -> Iterator[str]:
    groups = defaultdict(list)
    for result in view.by_kind:
        groups[result.label.subject, result.case.mode].append(result)
    subjects = {subject for subject, _ in groups if subject}
    if sum(bool(subject) for subject, _ in groups) > MAX_PEAKS:
        models = plural(len(subjects), "model")
        yield f"{plural(len(view.measured), 'case')} of {models} were measured."
        return
    for results in groups.values():
        best = max(results, key=lambda result: result.speed.mean if result.speed else 0)
        assert best.figure
        peak = f" ({best.share_of_peak:.0%} of its peak)" if best.share_of_peak else ""
        among = f", the fastest of {len(results)} cases" if results[1:] else ""
        yield (
            f"{view.labels[best.id]} runs at {figure(best.figure.mean)} {best.figure.unit}{peak} "
            f"on {words.where(best)}{among}."
        )


def _scaling(view: View) -> Iterator[str]:
    ways = [(result, way) for result in view.measured for way in result.scaling or ()]
    if ways:
        result, worst = min(ways, key=lambda pair: pair[1].efficiency.mean)
        yield (
            f"{'The poorest scaling' if ways[1:] else 'Scaling'} efficiency is "
            f"{worst.efficiency.mean:.0%} ({worst.kind}), for {view.name(result)}."
        )


def _cautions(view: View) -> Iterator[str]:
    measured, statuses = view.measured, Counter(result.status for result in view.report.results)
    counts = {
        "failed": statuses["failed"],
        "timed out": statuses["timeout"],
        "ran out of memory": statuses["out_of_memory"],
        "skipped": statuses["skipped"],
        "short of the tolerance": sum(bool(result.imprecision) for result in measured),
        "disturbed by other work": sum(result.disturbed for result in measured),
        "host-bound": sum(result.host_bound for result in measured),
        "held back by data loading": sum(
            (result.data_wait_share or 0) > NOTABLE_DATA_WAIT for result in measured
        ),
    }
    if parts := [f"{count:,} {what}" for what, count in counts.items() if count]:
        yield f"Of {plural(statuses.total(), 'case')}: {', '.join(parts)}."
    yield from still_heating(view)
    if view.report.acceptance:  # its faults say the rest
        return
    if slow := [straggler.where for straggler in view.report.suspects if straggler.is_named]:
        yield f"Slower than their peers: {', '.join(dict.fromkeys(slow))}."
    if degraded := [
        words.where(result)
        for result in measured
        if result.sustained and result.sustained.is_fading
    ]:
        yield f"Degraded under load: {'; '.join(dict.fromkeys(degraded))}."
    if view.report.set_aside:
        yield f"Quarantined during the run: {', '.join(view.report.set_aside)}."
