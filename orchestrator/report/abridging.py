"""Cuts the longest lists and tables of a very large report, for formats that must stay readable."""

import bisect

from orchestrator.report.view import Section
from orchestrator.report.words import plural

_REST = "are left out here. --format markdown has them all, and csv every result."


def abridge(sections: list[Section], max_rows: int) -> list[Section]:
    """In place. All are cut at one length, so that a short list never suffers for a long one."""
    tables = [table for section in sections for table in section.tables]
    sizes = [len(section.lines) for section in sections] + [table.length for table in tables]
    lengths = range(1, max_rows + 1)
    most = bisect.bisect(lengths, max_rows, key=lambda n: sum(min(n, size) for size in sizes)) or 1
    for section in sections:
        if (over := len(section.lines) - most) > 1:
            section.lines[most:] = [f"{plural(over, 'more line')} {_REST}"]
    for table in tables:
        if (over := table.length - most) > 1:
            table.length = most
            table.notes.insert(0, f"{plural(over, 'more row')} {_REST}")
    return sections
