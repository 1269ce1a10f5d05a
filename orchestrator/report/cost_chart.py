"""The chart of each offer's yearly cost."""

from dataclasses import asdict

from orchestrator.report.brief import MAX_OFFERS, cost_parts, in_page_order, scope
from orchestrator.report.charts import COLOURS, Chart, Point, titled
from orchestrator.report.safe import printable
from orchestrator.report.view import View
from orchestrator.report.words import in_currency


def cost_chart(view: View) -> list[Chart]:
    """Stacked by what the money is for, with the interval of the total."""
    comparisons = view.given_comparisons
    if not (comparisons and (purchase := comparisons.purchase)):
        return []
    parts: list[Point] = []
    totals: list[Point] = []
    for offer in in_page_order(purchase, comparisons.offers)[:MAX_OFFERS]:
        if offer.yearly_cost:
            name = printable(offer.name) + ("" if offer.eligible else " (not eligible)")
            totals.append({"offer": name, **asdict(offer.yearly_cost)})
            parts += [
                {"offer": name, "part": part, "order": order, "cost": cost}
                for order, (part, cost) in enumerate(cost_parts(offer))
                if cost
            ]
    if not parts:
        return []
    shown = dict(sorted((part["order"], part["part"]) for part in parts))
    colours = {"domain": list(shown.values()), "range": [COLOURS[order] for order in shown]}
    x = {"type": "quantitative", "title": None, "axis": {"tickCount": 5}}
    names = [total["offer"] for total in totals]
    spec = {
        "width": 560,
        "height": {"step": 20},
        "encoding": {
            "y": {
                "field": "offer",
                "scale": {"domain": names},
                "title": None,
                "axis": {"labelLimit": 240},
            }
        },
        "layer": [
            {
                "data": {"values": parts},
                "mark": "bar",
                "encoding": {
                    "x": {"field": "cost", **x},
                    "order": {"field": "order"},
                    "color": {
                        "field": "part",
                        "scale": colours,
                        "legend": {"columns": 5, "columnPadding": 20},
                    },
                },
            },
            {
                "data": {"values": totals},
                "mark": {"type": "rule", "strokeWidth": 2},
                "encoding": {"x": {"field": "low", **x}, "x2": {"field": "high"}},
            },
        ],
    }
    money = in_currency(purchase.currency)
    return [titled(spec, printable(f"Cost a year {scope(purchase)}{money}"))]
