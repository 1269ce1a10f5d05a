"""A report's content as tables of text, which each format then draws in its own way."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.analysis.rankings import STYLE_KEYS, Rank, style_rankings
from orchestrator.records.result import Report, Result
from orchestrator.records.trial import Operator
from orchestrator.report import words
from orchestrator.report.safe import printable
from orchestrator.report.words import MISSING, figure, interval, percent

SHORT_MARK = "*"


@dataclass
class Table:
    title: str
    # A heading that ends in "#" is for a column of figures; the mark is not shown.
    headings: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        """Drops columns that have nothing in them."""
        kept = [i for i in range(len(self.headings)) if any(row[i] != MISSING for row in self.rows)]
        self.numeric = [self.headings[i].endswith("#") for i in kept]
        self.headings = [self.headings[i].removesuffix("#") for i in kept]
        self.rows = [[printable(row[i]) for i in kept] for row in self.rows]
        self.title, self.notes = printable(self.title), list(map(printable, self.notes))


class Tables:
    def __init__(self, report: Report, folder: Path | None = None) -> None:
        self.report, self._folder = report, folder or Path()
        self.measured = [result for result in report.results if result.throughput]
        self.labels = words.labels([one for one in report.results if one.status != "skipped"])
        self._several_places = len({words.where(result) for result in self.measured}) > 1

    def name(self, result: Result) -> str:
        place = f" on {words.where(result)}" if self._several_places else ""
        return self.labels[result.id] + place

    def throughput(self) -> list[Table]:
        by_place = defaultdict(list)
        for result in self.measured:
            by_place[words.where(result)].append(result)
        return [self._throughput(place, results) for place, results in by_place.items()]

    def _throughput(self, place: str, results: list[Result]) -> Table:
        rows, notes = [], defaultdict(list)
        for result in results:
            assert result.throughput
            mark = "" if result.within_tolerance else f" {SHORT_MARK}"
            rows.append(
                [
                    self.labels[result.id],
                    figure(result.throughput.mean),
                    interval(result.throughput),
                    figure(result.ms_per_sample),
                    percent(result.data_wait_share),
                    f"{result.trials}{mark}",
                ]
            )
            for index, note in enumerate(result.notes):
                notes[f"{mark.strip()} {note}" if mark and not index else note].append(result)
        return Table(
            place,
            ["Case", "Samples/s#", "95% interval#", "ms/sample#", "Data wait#", "Trials#"],
            rows,
            [
                f"{note}."
                if note.startswith(SHORT_MARK)
                else f"{self.labels[some[0].id]}"
                f"{f' and {len(some) - 1} more' if some[1:] else ''}: {note}."
                for note, some in notes.items()
            ],
        )

    def steps(self) -> list[Table]:
        rows = [
            [
                self.name(result),
                figure(1000 * (result.seconds_per_step or 0)),
                *(figure(getattr(result.latency_ms, p, None)) for p in ("p50", "p90", "p99")),
                words.shapes(result.input_shapes),
                words.shapes(result.output_shapes),
                f"{result.parameters:,}",
                result.precision or MISSING,
            ]
            for result in self.measured
        ]
        headings = ["Case", "ms/step#", "p50#", "p90#", "p99#", "Input", "Output", "Parameters#"]
        note = "Percentiles are in ms, where each step was waited for. Shapes are one device's."
        return [Table("", [*headings, "Precision"], rows, [note])] if rows else []

    def rankings(self) -> list[Table]:
        groups = style_rankings(self.measured)
        plain = [
            one.model_copy(update={"case": one.case.model_copy(update=dict.fromkeys(STYLE_KEYS))})
            for one in (group[0].result for group in groups)
        ]
        titles = words.labels(plain)
        return [
            Table(
                f"{titles[first.id]} on {words.where(first)}",
                [
                    "API",
                    "static_alloc",
                    "static_shape",
                    "s/step#",
                    "× fastest#",
                    "95% interval#",
                    "",
                ],
                [_rank_row(rank, index) for index, rank in enumerate(group)],
            )
            for first, group in zip(plain, groups, strict=True)
        ]

    def epochs(self) -> list[Table]:
        return [
            Table(
                self.name(result),
                ["Epoch#", "Samples#", "Seconds#", "Loss#", "Accuracy#", "Validation#"],
                [
                    [
                        *(str(number), f"{epoch.samples:,}", figure(epoch.seconds)),
                        *(figure(epoch.loss), percent(epoch.accuracy)),
                        percent(epoch.validation_accuracy),
                    ]
                    for number, epoch in enumerate(result.epochs, 1)
                ],
            )
            for result in self.measured
            if result.epochs
        ]

    def operators(self, most: int | None = None) -> list[Table]:
        return [self._operators(one, one.operators, most) for one in self.measured if one.operators]

    def _operators(self, result: Result, operators: list[Operator], most: int | None) -> Table:
        backward = {one.backward_of: one for one in operators if one.backward_of}
        pairs = [(one, backward.get(one.name)) for one in operators if not one.backward_of]
        pairs.sort(key=lambda pair: -sum(one.total_ms for one in pair if one))
        total = sum(one.total_ms for one in operators) or 1
        rows = [
            [
                *(forward.name, f"{forward.calls:,}", figure(forward.total_ms)),
                *((f"{back.calls:,}", figure(back.total_ms)) if back else (MISSING, MISSING)),
                percent((forward.total_ms + (back.total_ms if back else 0)) / total),
            ]
            for forward, back in pairs[:most]
        ]
        notes = [
            f"{one.name} has no backward pass: nothing before it needs a gradient."
            for one in operators
            if one.needs_no_gradient
        ]
        notes.append(
            f"Over {words.plural(result.profile_steps or 0, 'step')}, summed over threads and "
            f"devices. Trace for Perfetto: {self._folder / (result.trace or '')}"
        )
        headings = ["Operator", "Calls#", "ms#", "Backward calls#", "Backward ms#", "Share#"]
        return Table(self.name(result), headings, rows, notes)

    def troubles(self) -> list[str]:
        """A line for each case that gave no figure; skips share a line."""
        lines = []
        for result in self.report.results:
            if result.status not in ("ok", "skipped"):
                fitted = result.largest_batch
                parts = [
                    f"{result.status.replace('_', ' ').capitalize()}: {self.labels[result.id]} "
                    f"on {words.where(result)}: {(result.reason or '').rstrip('.')}.",
                    f"The largest global batch that fitted is {fitted}." if fitted else None,
                    f"Log: {self._folder / result.log}" if result.log else None,
                ]
                lines.append(printable(" ".join(filter(None, parts))))
        return lines + words.skips(self.report.results)

    def environment(self) -> list[Table]:
        nodes = [
            [
                *(node.name, node.cpu, str(len(node.cores)), figure(node.memory_mib / 1024)),
                ", ".join(
                    f"{sum(gpu.name == name for gpu in node.gpus)} × {name}"
                    for name in dict.fromkeys(gpu.name for gpu in node.gpus)
                )
                or "none",
                node.driver or MISSING,
            ]
            for node in self.report.nodes
        ]
        software = defaultdict(list)
        for one in self.report.environments:
            versions = ", ".join(f"{name} {version}" for name, version in one.versions.items())
            software[one.runtime, versions, one.environment].append(one.node)
        used = [[*key, ", ".join(names)] for key, names in software.items()]
        return [
            Table("", ["Node", "CPU", "Cores#", "Memory, GiB#", "GPUs", "Driver"], nodes),
            *([Table("", ["Runtime", "Versions", "Lock or image", "Nodes"], used)] if used else []),
        ]


def _rank_row(rank: Rank, index: int) -> list[str]:
    case, low = rank.result.case, rank.slowdown.low
    verdict = "no interval" if low is None else "slower" if low > 1 else "not clearly slower"
    return [
        case.api or MISSING,
        *(
            MISSING if on is None else str(on).lower()
            for on in (case.static_alloc, case.static_shape)
        ),
        figure(rank.result.seconds_per_step),
        figure(rank.slowdown.mean),
        interval(rank.slowdown),
        verdict if index else "fastest",
    ]
