"""What `doctor` found, as text."""

from itertools import groupby

from orchestrator.records.health import Check
from orchestrator.report.safe import printable


def checks_text(checks: list[Check]) -> str:
    lines = []
    for node, of_node in groupby(checks, lambda check: check.node):
        lines += [
            node,
            *(f"  {check.level:<4}  {check.subject:<9}  {check.text}" for check in of_node),
        ]
    return "".join(f"{printable(line)}\n" for line in lines)
