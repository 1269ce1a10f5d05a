"""A server's load levels: a table for each result, and a curve for each kind of hardware."""

from collections import defaultdict
from dataclasses import asdict

from orchestrator.analysis.levels import REQUESTS_FOR_P99
from orchestrator.analysis.merging import by_kind
from orchestrator.analysis.speedup import devices_used
from orchestrator.analysis.work import entries_of, work_key
from orchestrator.core.values import listed
from orchestrator.records.result import LevelResult, Result
from orchestrator.report import words
from orchestrator.report.charts import COLOURS, Chart, Point, titled
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import figure, interval, percent

TITLE = "Load levels"
MAX_CHARTS = 24
_TIMES = {"ttft": "TTFT", "tpot": "TPOT", "latency": "Latency"}
_PERCENTILES = ("p50", "p90", "p99")


def _served(view: View) -> list[Result]:
    return by_kind([result for result in view.report.results if result.levels])


def levels(view: View, is_narrow: bool = False) -> Section:
    """A narrow table, for a terminal, has only the p99s."""
    percentiles = _PERCENTILES[-1:] if is_narrow else _PERCENTILES
    return Section(TITLE, tables=[_table(view, result, percentiles) for result in _served(view)])


def _table(view: View, result: Result, percentiles: tuple[str, ...]) -> Table:
    def row(level: LevelResult) -> list[str]:
        means = {name: estimate.mean for name, estimate in level.metrics.items()}
        times = (" / ".join(figure(means.get(f"{key}_{p}")) for p in percentiles) for key in _TIMES)
        is_few = level.requests < REQUESTS_FOR_P99
        return [
            *(f"{level.amount:g}", _verdict(level), figure(means[result.metric.name])),
            *(interval(level.metrics[result.metric.name]), figure(means.get("goodput")), *times),
            f"{level.requests:,}{' †' if is_few else ''}",
            percent(means.get("error_share") or None),
        ]

    shown = " / ".join(percentiles)
    load = "Users#" if result.levels[0].concurrency else "Requests/s#"
    headings = [
        *(load, "Verdict", "Tokens/s#", "95% interval#", "Goodput#"),
        *(f"{title} {shown}#" for title in _TIMES.values()),
        *("Requests#", "Errors#"),
    ]
    limits = result.load_limits.limits if result.load_limits else {}
    stated = [
        f"{_name(key)} {figure(limit)}" for key, limit in limits.items() if key != "error_share"
    ]
    notes = [f"Times are in ms.{f' The limits are {listed(stated)}.' if stated else ''}"]
    if any(level.requests < REQUESTS_FOR_P99 for level in result.levels):
        notes.append(f"† Too few in a trial to bound a p99, which takes {REQUESTS_FOR_P99}.")
    title = f"{view.labels[result.id]} on {words.where(result)}"
    return Table(title, headings, list(map(row, result.levels)), notes)


def _name(metric: str) -> str:
    key, _, percentile = metric.rpartition("_")
    return f"{_TIMES[key]} {percentile}" if key in _TIMES else "errors"


def _verdict(level: LevelResult) -> str:
    if level.is_overloaded:
        return "overloaded"
    if level.misses:
        return f"misses {listed(list(map(_name, level.misses)))}"
    return "best" if level.is_best else ""


def level_charts(view: View) -> list[Chart]:
    """One for each piece of work, with a curve for each kind and each way to do it."""
    by_work = defaultdict(list)
    for result in _served(view):
        by_work[work_key(result)].append(result)
    return [_chart(view, results) for results in list(by_work.values())[:MAX_CHARTS]]


def _chart(view: View, results: list[Result]) -> Chart:
    first = results[0]
    limits = first.load_limits.limits if first.load_limits else {}
    # The limit holds at a percentile, so the curve is drawn at that one.
    tpot = next((name for name in limits if name.startswith("tpot")), "tpot_p50")
    points: list[Point] = []
    for result in results:
        name = ", ".join(filter(None, (words.where(result), result.precision)))
        if sum(other.hardware == result.hardware for other in results) > 1:
            name = f"{words.where(result)}: {view.names[result.id].without('subject', 'mode')}"
        for level in result.levels:
            if tpot in level.metrics and level.metrics[tpot].mean:
                each = level.metrics[result.metric.name].times(1 / devices_used(result))
                place = {"x": 1000 / level.metrics[tpot].mean, "load": level.amount}
                points.append({"curve": name, "meets": level.meets_slo, **place, **asdict(each)})
    names = list(dict.fromkeys(point["curve"] for point in points))
    unit = "GPU" if first.case.device == "gpu" else "machine"
    colour = {"field": "curve", "scale": {"domain": names, "range": COLOURS}}
    across = f"tokens/s for each user, at {tpot.rpartition('_')[2]}"
    x = {"field": "x", "type": "quantitative", "title": across}
    y = {"type": "quantitative", "title": f"output tokens/s for each {unit}"}
    on_curve = {"x": x, "y": {"field": "mean", **y}, "color": colour}
    dot = {"type": "point", "size": 55, "opacity": 1}
    layers: list[Point] = [
        {"mark": "line", "encoding": on_curve | {"order": {"field": "load"}}},
        {
            "mark": "rule",
            "encoding": on_curve | {"y": {"field": "low", **y}, "y2": {"field": "high"}},
        },
        {
            "mark": dot | {"filled": True},
            "transform": [{"filter": "datum.meets"}],
            "encoding": on_curve,
        },
        {
            "mark": dot | {"fill": "white"},
            "transform": [{"filter": "!datum.meets"}],
            "encoding": on_curve,
        },
        {
            "mark": {"type": "text", "align": "left", "dx": 6, "dy": -7, "fontSize": 10},
            "encoding": on_curve | {"text": {"field": "load"}},
        },
    ]
    if tpot in limits:
        limit = {"data": {"values": [{"x": 1000 / limits[tpot]}]}, "encoding": {"x": x}}
        label = {"type": "text", "text": "limit", "align": "left", "dx": 4, "y": 6, "color": "#555"}
        layers += [
            limit | {"mark": {"type": "rule", "strokeDash": [5, 4], "color": "#555"}},
            limit | {"mark": label},
        ]
    spec = {"width": 560, "height": 300, "data": {"values": points}, "layer": layers}
    chart = titled(spec, " and ".join(entries_of(first)))
    subtitle = "Numbers are the load. Hollow points miss a limit."
    chart.spec["title"] = {"text": chart.title, "subtitle": subtitle}
    return chart
