"""The charts of speed, as Vega-Lite specifications."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from orchestrator.analysis.batches import batch_families, best_batch
from orchestrator.analysis.scaling import width
from orchestrator.records.result import Estimate, Result
from orchestrator.report import words
from orchestrator.report.view import View

Point = dict[str, Any]
MOST_ROWS, MOST_PANELS, MOST_PANELS_UNFOLDED, MOST_POINTS = 80, 72, 12, 2000
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then a few more.
_COLOURS = "#0072b2 #e69f00 #009e73 #d55e00 #cc79a7 #56b4e9 #000000 #999933 #882255 #888888".split()  # noqa: SIM905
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
        self._families = batch_families(view.by_kind)
        places = list(dict.fromkeys(map(words.where, view.by_kind)))
        self._colours = {
            place: _COLOURS[index % len(_COLOURS)] for index, place in enumerate(places)
        }

    def by_section(self) -> dict[str, list[Chart]]:
        return {
            "Throughput": self._throughput(),
            "Latency": self._latency(),
            "Scaling efficiency": self._scaling(),
            "Energy": self._energy(),
        }

    def _point(self, result: Result, figure: Estimate, **more: Any) -> Point:
        label = self._view.labels[result.id].replace(f" {result.case.mode}", "", 1)
        own = {"case": label, "panel": words.without_batch(label), "where": words.where(result)}
        return own | figure.model_dump() | {"mode": result.case.mode.replace("_", " and ")} | more

    def _throughput(self) -> list[Chart]:
        best = [best_batch(family) for family in self._families]
        swept = [one for family in self._families if family[1:] for one in family]
        overview = [self._point(one, one.throughput) for one in best if one.throughput]
        curves = [
            self._point(one, one.throughput, x=one.case.global_batch_size)
            for one in swept
            if one.throughput
        ]
        title = "{}, at the best batch size" if swept else "{}"
        return [
            *self._by_mode(
                overview,
                lambda own: self._rows(own, "samples per second", "panel" if swept else "case"),
                title,
            ),
            *self._by_mode(
                curves,
                lambda own: self._panels(own, "global batch", "samples/s"),
                "{}, by batch size",
            ),
        ]

    def _latency(self) -> list[Chart]:
        points = [
            self._point(one, Estimate(mean=one.latency_ms.p99), x=one.throughput.mean, order=index)
            for family in self._families
            for index, one in enumerate(family)
            if family[1:] and one.case.serves and one.latency_ms and one.throughput
        ]
        title = "Latency against throughput, as the batch grows"
        return self._by_mode(
            points, lambda own: self._panels(own, "samples/s", "p99, ms", ticks=False), title
        )

    def _scaling(self) -> list[Chart]:
        points = []
        for one in self._view.by_kind:
            for way in one.scaling or ():
                point = self._point(one, way.efficiency, x=width(one.case))
                batch = one.case.batch_size if way.kind == "weak" else one.case.global_batch_size
                name = re.sub(r", (\d+ nodes × )?\d+ (GPU|CPU context)s?", "", point["panel"])
                points.append(point | {"panel": f"{name}, {way.kind}, batch {batch}"})
        starts = {(one["panel"], one["where"], one["mode"]): one for one in points}
        points += [one | {"x": 1, "mean": 1, "low": None, "high": None} for one in starts.values()]
        return self._by_mode(points, lambda own: self._panels(own, "devices", "efficiency"), "{}")

    def _energy(self) -> list[Chart]:
        points = [
            self._point(one, Estimate(mean=one.telemetry.joules_per_sample))
            for one in map(best_batch, self._families)
            if one.telemetry and one.telemetry.joules_per_sample
        ]
        return self._by_mode(
            points,
            lambda own: self._rows(own, "joules per sample", "panel"),
            "{}, at the fastest batch size",
        )

    def _by_mode(
        self, points: list[Point], design: Callable[[list[Point]], Point], title: str
    ) -> list[Chart]:
        modes = defaultdict(list)
        for point in points:
            modes[point["mode"]].append(point)
        charts = []
        for mode, own in modes.items():
            chart = design(own)
            is_cut = len(chart["data"]["values"]) < len(own)
            text = (
                title.format(mode.capitalize()) + " (the first of them; the table has all)" * is_cut
            )
            panels = len({point["panel"] for point in own}) if "facet" in chart else 1
            charts.append(titled(chart, text, panels > MOST_PANELS_UNFOLDED))
        return charts

    def _colour(self, points: list[Point]) -> Point:
        places = [place for place in self._colours if any(one["where"] == place for one in points)]
        return {
            "field": "where",
            "scale": {"domain": places, "range": [self._colours[p] for p in places]},
        }

    def _rows(self, points: list[Point], unit: str, name: str) -> Point:
        """Bars for a few cases. For many, or for very different ones, dots on a log scale."""
        points = _first(points, name, MOST_ROWS)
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
        points = _first(points, "panel", MOST_PANELS)
        x: Point = {
            "field": "x",
            "type": "quantitative",
            "title": across,
            "axis": {"tickCount": 3, "format": "~s"},
        }
        if ticks:
            x |= {
                "scale": {"type": "log", "nice": False},
                "axis": {"values": sorted({p["x"] for p in points})},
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


def _first(points: list[Point], key: str, most: int) -> list[Point]:
    """The first rows or panels, whole, and fewer of them where they have very many points."""
    sizes = Counter(point[key] for point in points)
    fitting = sum(total <= MOST_POINTS for total in itertools.accumulate(sizes.values()))
    kept = set(list(sizes)[: max(1, min(most, fitting))])
    return [point for point in points if point[key] in kept]
