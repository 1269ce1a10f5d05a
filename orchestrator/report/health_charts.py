"""The heat map of a fleet, and sustained load over time."""

from statistics import median

from orchestrator.records.hardware import gpu_label, node_label, nodes_in
from orchestrator.report.charts import Chart, Point, titled
from orchestrator.report.safe import printable
from orchestrator.report.view import View

MOST_MAPS = 12
MOST_LINES_NAMED = 10


def heat_maps(view: View) -> list[Chart]:
    charts = []
    for group in view.peer_groups[:MOST_MAPS]:
        speeds = [(one, one.speed.mean) for one in group if one.speed]
        usual = median(mean for _, mean in speeds)
        cells = []
        for one, mean in speeds:
            first, *partners = nodes_in(one.node)
            column = node_label(partners) or gpu_label(one.gpus)
            cell: Point = {"row": printable(first), "column": printable(column) or "node"}
            cells.append(cell | {"off": mean / usual - 1})
        scale = {
            "domain": [-0.15, 0, 0.15],
            "range": ["#d55e00", "#f4f4f4", "#56a4d9"],
            "clamp": True,
        }
        chart = {
            "data": {"values": cells},
            "width": {"step": 58},
            "height": {"step": 20},
            "encoding": {
                "y": {"field": "row", "title": None},
                "x": {
                    "field": "column",
                    "title": None,
                    "axis": {"orient": "top", "labelAngle": 0, "labelLimit": 56},
                },
            },
            "layer": [
                {
                    "mark": {"type": "rect", "stroke": "white"},
                    "encoding": {
                        "color": {
                            "field": "off",
                            "type": "quantitative",
                            "scale": scale,
                            "legend": None,
                        }
                    },
                },
                {
                    "mark": {"type": "text", "fontSize": 11},
                    "encoding": {
                        "text": {"field": "off", "type": "quantitative", "format": "+.1%"}
                    },
                },
            ],
        }
        title = f"{view.labels[group[0].id]}: against the median"
        charts.append(titled(chart, title, is_long=len({cell["row"] for cell in cells}) > 40))
    return charts


def timelines(view: View) -> list[Chart]:
    points: list[Point] = [
        {"line": view.name(one), "minutes": moment.seconds / 60, **moment.model_dump()}
        for one in view.measured
        if one.sustained
        for moment in one.sustained.timeline
    ]
    few = len({point["line"] for point in points}) <= MOST_LINES_NAMED
    titles = {
        "throughput": "samples/s",
        "clock_mhz": "slowest GPU, MHz",
        "temperature_c": "hottest GPU, °C",
    }
    panels = [
        {
            "width": 640,
            "height": 130,
            "mark": "line",
            "encoding": {
                "x": {"field": "minutes", "type": "quantitative"},
                "y": {
                    "field": field,
                    "type": "quantitative",
                    "title": title,
                    "scale": {"zero": False},
                },
                "color": {
                    "field": "line",
                    "legend": {"columns": 1, "labelLimit": 760} if few else None,
                },
            },
        }
        for field, title in titles.items()
        if any(point[field] for point in points)
    ]
    return [titled({"data": {"values": points}, "vconcat": panels}, "Over time")] if panels else []
