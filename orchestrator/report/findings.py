"""What a report found, in a few plain sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.records.comparison import Comparison
from orchestrator.records.result import Estimate, Result
from orchestrator.report import verdicts, words
from orchestrator.report.run_tables import unfinished
from orchestrator.report.view import Section, View
from orchestrator.report.words import figure, plural

MOST_PEAKS = 4
NOTABLE_DATA_WAIT = 0.1


def findings(view: View) -> Section:
    compared = view.comparisons.comparisons if view.comparisons else []
    lines = list(unfinished(view))
    if len(compared) > 1 and len({one.baseline for one in compared}) == 1:
        return Section("Findings", [*lines, *_league(compared), *_scaling(view), *_cautions(view)])
    for one in compared:
        assert view.comparisons
        lines += verdicts.headlines(one, view.comparisons)
        caveats = [plural(len(one.differences), "other difference")] * bool(one.differences)
        caveats += [
            f"{plural(len({u.case.key() for u in one.unmatched}), 'case')} left out"
        ] * bool(one.unmatched)
        caveats += [plural(len(one.cautions), "caution")] * bool(one.cautions)
        lines[-1] += f" See below for {' and '.join(caveats)}." * bool(caveats)
    if not compared:
        lines += _peaks(view)
    return Section("Findings", [*lines, *_scaling(view), *_cautions(view)])


def _league(compared: list[Comparison]) -> Iterator[str]:
    """With many sides, their order. Each has its own verdict further down."""
    baseline = compared[0].baseline
    for what, ratios in (
        ("speed", [(one, one.speedup) for one in compared]),
        ("throughput for the money", [(one, one.value and one.value.ratio) for one in compared]),
    ):
        ranked = [
            (
                ratio.mean,
                f"{one.candidate} {ratio.mean:.2f}×"
                + " (cannot win)" * ("candidate" in one.cannot_win),
            )
            for one, ratio in ratios
            if isinstance(ratio, Estimate)
        ]
        if ranked:
            barred = " (cannot win)" * any("baseline" in one.cannot_win for one in compared)
            order = sorted([*ranked, (1, f"{baseline} 1×{barred}")], reverse=True)
            yield f"By {what}: {'; '.join(text for _, text in order)}."
    if unsure := [one.candidate for one in compared if one.verdict in ("same", "undecided")]:
        yield f"Not clearly different from {baseline}: {', '.join(unsure)}."
    if partial := [
        one.candidate for one in compared if one.unmatched or one.differences or one.cautions
    ]:
        yield f"Read the verdicts below for what was left out or differs: {', '.join(partial)}."
    yield from dict.fromkeys(
        f"{text}." for one in compared if one.value for text in one.value.missing
    )


def _speed(result: Result) -> float:
    return result.throughput.mean if result.throughput else 0


def _peaks(view: View) -> Iterator[str]:
    groups = defaultdict(list)
    for result in view.by_kind:
        groups[result.case.model, result.case.mode].append(result)
    if len(groups) > MOST_PEAKS:
        models = plural(len({model for model, _ in groups}), "model")
        yield f"{plural(len(view.measured), 'case')} of {models} were measured."
        return
    for own in groups.values():
        best = max(own, key=_speed)
        yield (
            f"{view.labels[best.id]} runs at {figure(_speed(best))} samples/s "
            f"on {words.where(best)}{f', the fastest of {len(own)} cases' if own[1:] else ''}."
        )


def _scaling(view: View) -> Iterator[str]:
    found = [(one, way) for one in view.measured for way in one.scaling or ()]
    if found:
        result, worst = min(found, key=lambda pair: pair[1].efficiency.mean)
        yield (
            f"{'The poorest scaling' if found[1:] else 'Scaling'} efficiency is "
            f"{worst.efficiency.mean:.0%} ({worst.kind}), for {view.name(result)}."
        )


def _cautions(view: View) -> Iterator[str]:
    measured, statuses = view.measured, Counter(one.status for one in view.report.results)
    counts = {
        "failed": statuses["failed"],
        "timed out": statuses["timeout"],
        "ran out of memory": statuses["out_of_memory"],
        "skipped": statuses["skipped"],
        "short of the tolerance": sum(bool(one.shortfall) for one in measured),
        "disturbed by other work": sum(one.disturbed for one in measured),
        "held back by data loading": sum(
            (one.data_wait_share or 0) > NOTABLE_DATA_WAIT for one in measured
        ),
    }
    if parts := [f"{count:,} {what}" for what, count in counts.items() if count]:
        yield f"Of {plural(statuses.total(), 'case')}: {', '.join(parts)}."
    if slow := [one.where for one in view.report.suspects if one.is_named]:
        yield f"Slower than their peers: {', '.join(dict.fromkeys(slow))}."
    if fading := [
        words.where(one) for one in measured if one.sustained and one.sustained.is_fading
    ]:
        yield f"Fading under load: {'; '.join(dict.fromkeys(fading))}."
    if view.report.set_aside:
        yield f"Set aside during the run: {', '.join(view.report.set_aside)}."
