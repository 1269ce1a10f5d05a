"""Runs an installer, and passes on its progress."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from orchestrator.spec.redaction import Redactor

Say = Callable[[str], None]


def relay(
    command: list[str], folder: Path, say: Say, env: dict[str, str] | None = None
) -> str | None:
    """If it fails, returns the end of its output."""
    lines, redact = [], Redactor()  # an index's URL may have a password
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "NO_COLOR": "1", **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as child:
        for line in map(redact, child.stdout or ()):
            lines.append(line.rstrip())
            if line.lstrip().startswith(("Download", "Installed")):
                say(f"  {line.strip()}")
    return "\n".join(lines[-8:]) or f"exit code {child.returncode}" if child.returncode else None
