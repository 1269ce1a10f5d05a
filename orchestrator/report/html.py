"""A report as one page that needs no other file."""

import jinja2

from orchestrator.records.result import Report
from orchestrator.report.charts import throughput_charts
from orchestrator.report.tables import Tables


def page(report: Report) -> str:
    tables = Tables(report)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("orchestrator.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("report.html").render(
        report=report, tables=tables, charts=throughput_charts(tables.measured, tables.labels)
    )
