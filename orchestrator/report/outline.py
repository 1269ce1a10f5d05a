"""The order of a full report. A section with nothing in it is absent."""

from orchestrator.report import health_tables, run_tables, speed_tables, study_tables, verdicts
from orchestrator.report.acceptance import acceptance, pass_marks
from orchestrator.report.brief import brief
from orchestrator.report.findings import findings
from orchestrator.report.history import history
from orchestrator.report.levels import levels
from orchestrator.report.view import Section, View


def outline(view: View) -> list[Section]:
    sections = [
        *brief(view),
        *acceptance(view),
        verdicts.gate(view),
        history(view),
        findings(view),
        *verdicts.sections(view),
        health_tables.fleet(view),
        health_tables.sustained(view),
        *speed_tables.by_metric(view),
        levels(view),
        speed_tables.peers(view),
        speed_tables.latency(view),
        speed_tables.scaling(view),
        speed_tables.best_batches(view),
        speed_tables.energy(view),
        study_tables.rankings(view),
        study_tables.epochs(view),
        study_tables.operators(view),
        study_tables.shapes(view),
        pass_marks(view),
        run_tables.not_measured(view),
        run_tables.environment(view),
    ]
    return list(filter(None, sections))
