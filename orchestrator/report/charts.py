"""Charts, drawn by Vega-Lite into SVG, so that the page needs no script to show them."""

from collections import defaultdict
from typing import Any

import vl_convert

from orchestrator.records.result import Result
from orchestrator.report import words

MOST_BARS = 48
_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal"},
    "legend": {"orient": "top", "title": None, "labelLimit": 400, "labelFontSize": 12},
    "title": {"anchor": "start", "fontSize": 14},
}


def svg(chart: dict[str, Any]) -> str:
    """Text in the data is escaped by the renderer, and nothing may be fetched."""
    return vl_convert.vegalite_to_svg({**chart, "config": _CONFIG}, allowed_base_urls=[])


def throughput_charts(results: list[Result], labels: dict[str, str]) -> list[str]:
    """One for each mode, since their scales differ. A large sweep shows each model's best."""
    by_mode = defaultdict(list)
    for result in results:
        by_mode[result.case.mode].append(result)
    charts = []
    for mode, own in by_mode.items():
        title = mode.capitalize().replace("_", " and ")
        names = {one.id: labels[one.id].replace(f" {mode},", ",", 1) for one in own}
        if len(own) > MOST_BARS:
            ranked = sorted(own, key=lambda one: one.throughput.mean if one.throughput else 0)
            own = list({(one.case.model, words.where(one)): one for one in ranked}.values())
            names = {one.id: one.case.model for one in own}
            title += ", the fastest case of each model"
        charts.append(svg(_bars(title, own, names)))
    return charts


def _bars(title: str, results: list[Result], names: dict[str, str]) -> dict[str, Any]:
    values = [
        {"case": names[one.id], "where": words.where(one), **one.throughput.model_dump()}
        for one in results
        if one.throughput
    ]
    samples = {"type": "quantitative", "title": "samples per second, with the 95% interval"}
    return {
        "title": title,
        "width": 480,
        "height": {"step": 20},
        "data": {"values": values},
        "encoding": {
            "y": {"field": "case", "sort": None, "title": None, "axis": {"labelLimit": 420}},
            "yOffset": {"field": "where"},
        },
        "layer": [
            {
                "mark": "bar",
                "encoding": {
                    "x": {"field": "mean", "stack": None, **samples},
                    "color": {"field": "where"},
                },
            },
            {
                "mark": {"type": "rule", "strokeWidth": 2},
                "encoding": {"x": {"field": "low", **samples}, "x2": {"field": "high"}},
            },
        ],
    }
