"""The heat map of a fleet, and sustained load over time."""

from collections import defaultdict
from statistics import median

from orchestrator.records.hardware import gpu_label, node_label, nodes_in
from orchestrator.report.charts import Chart, Point, titled
from orchestrator.report.safe import printable
from orchestrator.report.view import View

MAX_MAPS = 12
MAX_LINES_NAMED = 10


def heat_maps(view: View) -> list[Chart]:
    charts = []
    # Pairs of GPUs have a matrix of their own.
    groups = [group for group in view.peer_groups if not group[0].pair]
    for group in groups[:MAX_MAPS]:
        speeds = [(result, result.speed.mean) for result in group if result.speed]
        usual = median(mean for _, mean in speeds)
        cells = []
        for result, mean in speeds:
            first, *partners = nodes_in(result.node)
            column = node_label(partners) or gpu_label(result.gpus)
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
    """One for each unit."""
    by_unit: dict[str, list[Point]] = defaultdict(list)
    for result in view.measured:
        metric = result.metric
        for moment in result.sustained.timeline if result.sustained else ():
            point = {"line": view.name(result), "minutes": moment.seconds / 60, **dict(moment)}
            by_unit[metric.unit].append(point | {"figure": metric.speed(moment.throughput)})
    return [_timeline(points, unit) for unit, points in by_unit.items()]


def _timeline(points: list[Point], unit: str) -> Chart:
    few = len({point["line"] for point in points}) <= MAX_LINES_NAMED
    titles = {"figure": unit, "clock_mhz": "slowest GPU, MHz", "temperature_c": "hottest GPU, °C"}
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
    return titled({"data": {"values": points}, "vconcat": panels}, "Over time")
