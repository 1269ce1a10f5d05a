"""A report as Markdown."""

import re

from orchestrator.report.outline import outline
from orchestrator.report.safe import printable
from orchestrator.report.view import Table, View

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# Markup, and what would make a bare address a link. An underscore inside a word is plain.
_SPECIAL = re.compile(r"[\\`*\[\]|~#$@<>&]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _plain(text: str) -> str:
    return _SPECIAL.sub(lambda match: _ENTITIES.get(match[0], f"\\{match[0]}"), printable(text))


def markdown(view: View) -> str:
    blocks = [f"# {_plain(view.report.name)}"]
    for section in outline(view):
        lines = "\n".join(f"- {_plain(line)}" for line in section.lines)
        blocks += [
            f"## {_plain(section.title)}",
            _plain(section.lead),
            _plain(section.about),
            lines,
        ]
        for table in section.tables:
            blocks += [table.title and f"### {_plain(table.title)}", _table(table)]
            blocks += map(_plain, table.notes)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _table(table: Table) -> str:
    head, *body = ([_plain(cell) for cell in row] for row in (table.headings, *table.rows))
    rule = ["--:" if numeric else "---" for numeric in table.numeric]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))
