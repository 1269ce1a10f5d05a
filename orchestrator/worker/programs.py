"""Makes the programs of this Python's packages available to a command."""

from __future__ import annotations

import importlib.metadata
import os
import shlex
import sys
import tempfile
from pathlib import Path

_LOAD = (
    "import sys; from importlib.metadata import EntryPoint; sys.argv[0] = {name!r}; "
    "sys.exit(EntryPoint({name!r}, {value!r}, '').load()())"
)


def search_path(layer: str | None) -> str:
    """A PATH. An installed script names an interpreter that may have moved, so each is wrapped."""
    commands: dict[str, list[str]] = {"python": [], "python3": []}
    programs = Path(layer, "bin") if layer else Path(sys.executable).parent
    for script in filter(Path.is_file, programs.glob("*")) if layer else ():
        with script.open("rb") as file:
            start = file.read(500)
        if start.startswith(b"#!") and b"python" in b"".join(start.splitlines()[:2]):
            commands[script.name] = [str(script)]
    for package in importlib.metadata.distributions():
        for entry in package.entry_points:
            if entry.group == "console_scripts" and "/" not in entry.name:
                code = _LOAD.format(name=entry.name, value=entry.value)
                commands.setdefault(entry.name, ["-c", code])
    wrappers = Path(tempfile.mkdtemp())
    for name, arguments in commands.items():
        line = shlex.join([sys.executable, *arguments])
        (wrappers / name).write_text(f'#!/bin/sh\nexec {line} "$@"\n')
        (wrappers / name).chmod(0o755)
    folders = (wrappers, programs, Path(sys.executable).parent, os.environ.get("PATH", os.defpath))
    return os.pathsep.join(map(str, dict.fromkeys(folders)))
