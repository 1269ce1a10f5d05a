"""The sections on the run itself: what was not measured, and what it ran on."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from orchestrator.analysis.results import NOT_TRIED
from orchestrator.core.values import some
from orchestrator.report import words
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING


def unfinished(view: View) -> Iterator[str]:
    """Whether the report lacks work that its job asked for."""
    report = view.report
    if report.acceptance and not report.runs:  # its verdict says it
        return
    missing = sum(result.missing_trials for result in report.results)
    if report.ending == "budget":
        yield "The budget ran out before every case had its trials."
    elif report.ending == "incomplete" and missing:
        yield f"This run is incomplete: it lacks {words.plural(missing, 'trial')}."
    elif report.ending == "incomplete":
        yield "This run is incomplete: not every case gave a figure."
    elif report.ending != "complete":
        yield "This run did not finish. The report holds the trials that did."
    if not view.measured:
        yield "Nothing was measured."
    elif report.runs:
        for run, origin in zip(report.runs, report.origins, strict=True):
            if not origin.succeeded:
                yield f"The run {run} did not pass."


def still_heating(view: View) -> Iterator[str]:
    heated = [item for item in view.report.heat_ups if item.celsius and not item.is_stable]
    if heated:
        parts = _some([str(part) for item in heated for part in item.parts])
        limit = words.duration(max(item.seconds for item in heated))
        yield f"Still heating after {limit}, so their figures may flatter them: {parts}."


def _heat_ups(view: View) -> Table:
    rows = [
        [
            *(", ".join(map(str, item.parts)), words.figure(item.seconds)),
            words.figure(item.celsius),
            "unknown" if item.celsius is None else "yes" if item.is_stable else "no",
        ]
        for item in view.report.heat_ups
    ]
    return Table("Heat-up", ["GPUs", "Seconds#", "°C#", "Stable"], rows)


def not_measured(view: View) -> Section:
    """A line for each case that gave no figure; skips, and batches not tried, share lines."""
    report, untried = view.report, 0
    lines = [f"Quarantined {node}: {reason}." for node, reason in report.set_aside.items()]
    for result in report.results:
        if result.status == "out_of_memory" and (result.reason or "").startswith(NOT_TRIED):
            untried += 1
        elif result.status not in ("ok", "skipped"):
            fitted = result.largest_batch
            parts = [
                f"{result.status.replace('_', ' ').capitalize()}: {view.labels[result.id]} "
                f"on {words.where(result)}: {(result.reason or '').rstrip('.')}.",
                f"The largest global batch that fitted is {fitted}." if fitted else None,
                f"Log: {view.folder / result.log}" if result.log else None,
            ]
            lines.append(" ".join(filter(None, parts)))
    if untried:
        lines.append(f"Did not try {words.plural(untried, 'case')} with a still larger size.")
    return Section("Not measured", lines + words.skips(report.results))


def environment(view: View) -> Section:
    alike = defaultdict(list)
    for node in view.report.nodes:
        gpus = ", ".join(f"{n} × {name}" for name, n in Counter(g.name for g in node.gpus).items())
        memory = f"{node.memory_mib / 1024:,.0f}"
        alike[
            node.cpu, str(len(node.cores)), memory, gpus or "none", node.driver or MISSING
        ].append(node.name)
    software = defaultdict(list)
    for entry in view.report.environments:
        versions = ", ".join(f"{name} {version}" for name, version in entry.versions.items())
        software[entry.runtime, versions, entry.environment].append(entry.node)
    gpu_kinds = {name: traits for name, traits in view.report.kinds.items() if len(traits) > 1}
    traits = list(next(iter(gpu_kinds.values()), {}))[1:]
    return Section(
        "Environment",
        tables=[
            Table(
                "",
                ["Nodes", "CPU", "Cores#", "Memory, GiB#", "GPUs", "Driver"],
                [[_some(names), *key] for key, names in alike.items()],
            ),
            Table(
                "",
                ["Kind", *traits],
                [
                    [name, *(described.get(key, MISSING) for key in traits)]
                    for name, described in gpu_kinds.items()
                ],
            ),
            Table(
                "",
                ["Runtime", "Versions", "Lock or image", "Nodes"],
                [[*key, _some(names)] for key, names in software.items()],
            ),
            _heat_ups(view),
        ],
    )


def _some(names: list[str]) -> str:
    return some(list(dict.fromkeys(names)), 8)
