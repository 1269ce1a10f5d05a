"""What `doctor` found, as text."""

from itertools import groupby

from orchestrator.records.health import Check
from orchestrator.report.safe import printable


def checks_text(checks: list[Check]) -> str:
    lines = []
    for node, own in groupby(checks, lambda check: check.node):
        lines += [node, *(f"  {one.level:<4}  {one.subject:<7}  {one.text}" for one in own)]
    return "".join(f"{printable(line)}\n" for line in lines)
