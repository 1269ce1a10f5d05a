"""A report as one page that needs no other file."""

import base64
import hashlib
from html import escape
from pathlib import Path

import jinja2

from orchestrator.core.values import some
from orchestrator.report import brief, history, levels
from orchestrator.report.abridging import abridge
from orchestrator.report.charts import Charts
from orchestrator.report.cost_chart import cost_chart
from orchestrator.report.drawing import Drawing
from orchestrator.report.health_charts import heat_maps, timelines
from orchestrator.report.history_charts import history_charts
from orchestrator.report.outline import outline
from orchestrator.report.view import Table, View

TEMPLATES = Path(__file__).with_name("templates")
MAX_ROWS, MAX_RUNS_NAMED = 40_000, 10
# Characters beyond which a cell of figures may wrap.
LONG_FIGURE = 24


def page(view: View) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The page allows this one script by its hash, and nothing else.
    script = (TEMPLATES / "tables.js").read_text(encoding="utf-8")
    charts = Charts(view).by_section()
    charts |= {"Fleet health": heat_maps(view), "Sustained load": timelines(view)}
    charts |= {brief.TITLE: cost_chart(view), history.TITLE: history_charts(view)}
    charts[levels.TITLE] = levels.level_charts(view)
    drawing = Drawing([chart.spec for in_section in charts.values() for chart in in_section])
    sections = abridge(outline(view), MAX_ROWS)
    bodies = {id(table): _body(table) for section in sections for table in section.tables}
    svgs = drawing.svgs()
    drawn = iter(svgs or ())
    return templates.get_template("report.html").render(
        report=view.report,
        runs=some(view.report.runs, MAX_RUNS_NAMED),
        sections=sections,
        body=lambda table: bodies[id(table)],
        charts={
            title: list(zip(in_section, drawn, strict=False))
            for title, in_section in charts.items()
        },
        lacks_charts=svgs is None,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _body(table: Table) -> str:
    """A template takes five times as long over its cells."""

    def cell(text: str, is_numeric: bool) -> str:
        kind = ' class="n long"' if len(text) > LONG_FIGURE else ' class="n"'
        return f"<td{kind if is_numeric else ''}>{escape(text)}</td>"

    return "".join(f"<tr>{''.join(map(cell, row, table.numeric))}</tr>\n" for row in table.rows)
