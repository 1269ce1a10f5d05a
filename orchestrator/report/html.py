"""A report as one page that needs no other file."""

import base64
import hashlib
from pathlib import Path

import jinja2

from orchestrator.core.values import some
from orchestrator.report import brief, history, levels
from orchestrator.report.abridging import abridge
from orchestrator.report.charts import Charts
from orchestrator.report.cost_chart import cost_chart
from orchestrator.report.drawing import to_svg
from orchestrator.report.health_charts import heat_maps, timelines
from orchestrator.report.history_charts import history_charts
from orchestrator.report.outline import outline
from orchestrator.report.view import View

TEMPLATES = Path(__file__).with_name("templates")
MAX_ROWS, MAX_RUNS_NAMED = 40_000, 10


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
    svgs = to_svg([chart.spec for in_section in charts.values() for chart in in_section])
    drawn = iter(svgs or ())
    return templates.get_template("report.html").render(
        report=view.report,
        runs=some(view.report.runs, MAX_RUNS_NAMED),
        sections=abridge(outline(view), MAX_ROWS),
        charts={
            title: list(zip(in_section, drawn, strict=False))
            for title, in_section in charts.items()
        },
        lacks_charts=svgs is None,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
