"""The charts of speed, as Vega-Lite specifications."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.analysis.batches import batch_families, best_batch
from orchestrator.analysis.scaling import width
from orchestrator.records.estimate import Estimate
from orchestrator.records.result import Result
from orchestrator.report import words
from orchestrator.report.view import View

Point = dict[str, Any]
MAX_ROWS, MAX_PANELS, MAX_PANELS_UNFOLDED, MAX_POINTS = 80, 72, 12, 2000
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then a few more.
COLOURS = "#0072b2 #e69f00 #009e73 #d55e00 #cc79a7 #56b4e9 #000000 #999933 #882255 #888888".split()  # noqa: SIM905
# Labels such as 64Ki and 1Gi, for an axis whose sizes are that large.
_IN_BYTES = {
    "labelExpr": "datum.value >= pow(2, 30) ? format(datum.value / pow(2, 30), '.3~r') + 'Gi' : "
    "datum.value >= pow(2, 20) ? format(datum.value / pow(2, 20), '.3~r') + 'Mi' : "
    "datum.value >= 1024 ? format(datum.value / 1024, '.3~r') + 'Ki' : datum.value"
}
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    # A label on every mark would double a page, and the tables say the same.
    "mark": {"aria": False},
    "axis": {
        "labelFontSize": 11,
        "labelSeparation": 8,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "gridColor": "#eee",
    },
    "legend": {
        "orient": "top",
        "title": None,
        "labelLimit": 330,
        "labelFontSize": 12,
        "columns": 3,
        "columnPadding": 32,
    },
    "header": {"title": None, "labelFontSize": 11, "labelLimit": 215},
    "title": {"anchor": "start", "fontSize": 14},
}


class Chart(NamedTuple):
    title: str
    spec: Point
    # So many panels that the page folds it away.
    is_long: bool


def titled(spec: Point, title: str, is_long: bool = False) -> Chart:
    return Chart(title, spec | {"title": title, "config": _CONFIG}, is_long)


class Charts:
    """Each method gives the charts of one section. A kind has one colour throughout."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._families = batch_families(view.size_families)
        places = list(dict.fromkeys(words.where(family[0]) for family in view.size_families))
        self._colours = {place: COLOURS[index % len(COLOURS)] for index, place in enumerate(places)}

    def by_section(self) -> dict[str, list[Chart]]:
        by_metric = defaultdict(list)
        for family in self._view.size_families:
            by_metric[words.title(family[0].metric)].append(family)
        charts = {"Latency": self._latency(), "Scaling efficiency": self._scaling()}
        charts["Energy"] = self._energy()
        for title, families in by_metric.items():  # a command's metric may have such a name
            charts[title] = self._figures(families) + charts.get(title, [])
        return charts

    def _point(self, result: Result, figure: Estimate, **more: Any) -> Point:
        name = self._view.names[result.id]
        return {
            "case": name.without("mode"),
            "panel": name.without("mode", "size"),
            "where": words.where(result),
            "mode": result.case.mode,
            **{"mean": figure.mean, "low": figure.low, "high": figure.high},
            **more,
        }

    def _figures(self, families: list[list[Result]]) -> list[Chart]:
        """For each mode: its cases at their best sizes, and curves where they have several."""
        by_mode = defaultdict(list)
        for family in families:
            by_mode[family[0].case.mode, family[0].metric].append(family)
        return [chart for group in by_mode.values() for chart in self._of_one_mode(group)]

    def _of_one_mode(self, families: list[list[Result]]) -> list[Chart]:
        workload, metric = families[0][0].workload, families[0][0].metric
        swept = [result for family in _enough(families) for result in family]
        curves = [
            self._point(result, result.figure, x=result.size) for result in swept if result.figure
        ]
        # Where the size is not users' to choose, its best says little beside the curve.
        shown = (
            families
            if workload.size_is_batch
            else [members for members in families if not members[1:]]
        )
        overview = [
            self._point(result, result.figure) for result in map(best_batch, shown) if result.figure
        ]
        is_searched = any(family[0].search for family in families)
        at_best = (bool(swept) or is_searched) and workload.size_is_batch
        unit = words.unit_of(metric)
        return [
            *self._by_mode(
                overview,
                lambda points: self._rows(points, unit, "panel" if at_best else "case"),
                "{}, at the best batch size" if at_best else "{}",
            ),
            *self._by_mode(
                curves,
                lambda points: self._panels(points, workload.size_name, unit),
                "{}, by batch size" if workload.size_is_batch else "{}, by size",
            ),
        ]

    def _latency(self) -> list[Chart]:
        points = [
            self._point(
                result, Estimate(mean=result.latency_ms.p99), x=result.throughput.mean, order=index
            )
            for family in _enough(self._families)
            for index, result in enumerate(family)
            if result.workload.has_latency and result.latency_ms and result.throughput
        ]
        title = "Latency against throughput, as the batch grows"
        return self._by_mode(
            points,
            lambda of_mode: self._panels(of_mode, "samples/s", "p99, ms", ticks=False),
            title,
        )

    def _scaling(self) -> list[Chart]:
        points = []
        panels: dict[str, set[object]] = defaultdict(set)
        for start in self._view.by_kind:
            for way in start.scaling or ():
                devices = start.case.devices or 1
                batch = (start.size or 0) // devices if way.kind == "weak" else start.size
                size, begun = "auto" if start.search else batch, panels[start.case.mode]
                if len(begun) <= MAX_PANELS:
                    begun.add((start.label.subject, way.kind, size))
                if (start.label.subject, way.kind, size) in begun:
                    point = self._point(start, way.efficiency, x=width(start.case))
                    name = self._view.names[start.id].without("mode", "size", "devices")
                    points.append(point | {"panel": f"{name}, {way.kind}, batch {size}"})
        starts = {(start["panel"], start["where"], start["mode"]): start for start in points}
        points += [
            start | {"x": 1, "mean": 1, "low": None, "high": None} for start in starts.values()
        ]
        return self._by_mode(
            points, lambda of_mode: self._panels(of_mode, "devices", "efficiency"), "{}"
        )

    def _energy(self) -> list[Chart]:
        points = [
            self._point(result, Estimate(mean=result.telemetry.joules_per_sample))
            for result in map(best_batch, self._families)
            if result.telemetry and result.telemetry.joules_per_sample
        ]
        return self._by_mode(
            points,
            lambda of_mode: self._rows(of_mode, "joules per sample", "panel"),
            "{}, at the fastest batch size",
        )

    def _by_mode(
        self, points: list[Point], design: Callable[[list[Point]], Point], title: str
    ) -> list[Chart]:
        modes = defaultdict(list)
        for point in points:
            modes[point["mode"]].append(point)
        charts = []
        for mode, of_mode in modes.items():
            chart = design(of_mode)
            is_cut = len(chart["data"]["values"]) < len(of_mode)
            text = title.format(mode.replace("_", " ").capitalize())
            if is_cut:
                text += " (the first of them; the table has all)"
            panels = len({point["panel"] for point in of_mode}) if "facet" in chart else 1
            charts.append(titled(chart, text, panels > MAX_PANELS_UNFOLDED))
        return charts

    def _colour(self, points: list[Point]) -> Point:
        places = [
            place for place in self._colours if any(point["where"] == place for point in points)
        ]
        return {
            "field": "where",
            "scale": {"domain": places, "range": [self._colours[p] for p in places]},
        }

    def _rows(self, points: list[Point], unit: str, name: str) -> Point:
        """Bars for a few cases. For many, or for very different ones, dots on a log scale."""
        points = _first(points, name, MAX_ROWS)
        means = [point["mean"] for point in points]
        as_bars = len(points) <= 30 and max(means) < 50 * min(means)
        x: Point = {"type": "quantitative", "title": unit}
        if not as_bars:
            x |= {
                "scale": {"type": "log", "nice": False, "padding": 12},
                "axis": {"format": "~s"} if min(means) >= 1 else {},
                "title": f"{unit} (log scale)",
            }
            points = [point | {"low": point["low"] or None} for point in points]
        mark = {"type": "bar"} if as_bars else {"type": "circle", "size": 55, "opacity": 0.85}
        return {
            "width": 560,
            "height": {"step": 18 if as_bars else 15},
            "data": {"values": points},
            "encoding": {
                "y": {
                    "field": name,
                    "sort": None,
                    "title": None,
                    "axis": {"labelLimit": 380, "grid": not as_bars},
                },
                **({"yOffset": {"field": "where", "sort": None}} if as_bars else {}),
            },
            "layer": [
                {
                    "mark": mark,
                    "encoding": {
                        "x": {"field": "mean", "stack": None, **x},
                        "color": self._colour(points),
                    },
                },
                {
                    "mark": {"type": "rule", "strokeWidth": 1.5},
                    "encoding": {"x": {"field": "low", **x}, "x2": {"field": "high"}},
                },
            ],
        }

    def _panels(self, points: list[Point], across: str, up: str, ticks: bool = True) -> Point:
        points = _first(points, "panel", MAX_PANELS)
        x: Point = {
            "field": "x",
            "type": "quantitative",
            "title": across,
            "axis": {"tickCount": 3, "format": "~s"},
        }
        if ticks:
            sizes = sorted({point["x"] for point in points})
            x |= {
                "scale": {"type": "log", "nice": False},
                "axis": {"values": sizes, **(_IN_BYTES if sizes[-1] >= 2**20 else {})},
            }
        y = {"type": "quantitative", "title": up, "axis": {"tickCount": 4}}
        line = {"y": {"field": "mean", **y}, "order": {"field": "x" if ticks else "order"}}
        few = len({point["panel"] for point in points}) <= 2
        return {
            "data": {"values": points},
            "facet": {"field": "panel", "sort": None},
            "columns": 4,
            "resolve": {"scale": {"x": "independent", "y": "independent"}},
            "spec": {
                "width": 360 if few else 185,
                "height": 200 if few else 120,
                "encoding": {"x": x, "color": self._colour(points)},
                "layer": [
                    {
                        "mark": {"type": "line", "point": {"size": 18}, "strokeWidth": 1.5},
                        "encoding": line,
                    },
                    {
                        "mark": "rule",
                        "encoding": {"y": {"field": "low", **y}, "y2": {"field": "high"}},
                    },
                ],
            },
        }


def _enough(families: list[list[Result]]) -> list[list[Result]]:
    """Of those with several sizes, somewhat more for each mode than a chart can show."""
    kept, counts = [], Counter[str]()
    subjects: set[object] = set()
    for family in (family for family in families if family[1:]):
        case, subject = family[0].case, family[0].label.subject
        if counts[case.mode] <= MAX_POINTS:
            subjects.add((case.mode, subject))
        if (case.mode, subject) in subjects:
            kept.append(family)
            counts[case.mode] += len(family)
    return kept


def _first(points: list[Point], key: str, most: int) -> list[Point]:
    """The first rows or panels, whole, and fewer of them where they have very many points."""
    sizes = Counter(point[key] for point in points)
    fitting = sum(total <= MAX_POINTS for total in itertools.accumulate(sizes.values()))
    kept = set(list(sizes)[: max(1, min(most, fitting))])
    return [point for point in points if point[key] in kept]
