"""A report as one page that needs no other file."""

import base64
import hashlib
from pathlib import Path

import jinja2

from orchestrator.report.abridging import abridge
from orchestrator.report.charts import Charts
from orchestrator.report.health_charts import heat_maps, timelines
from orchestrator.report.outline import outline
from orchestrator.report.view import View

TEMPLATES = Path(__file__).with_name("templates")
MOST_ROWS = 40_000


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
    return templates.get_template("report.html").render(
        report=view.report,
        sections=abridge(outline(view), MOST_ROWS),
        charts=Charts(view).by_section()
        | {"Fleet health": heat_maps(view), "Sustained load": timelines(view)},
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
