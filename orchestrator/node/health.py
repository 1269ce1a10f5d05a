"""Looks at what this node can run trials in."""

import shutil
from pathlib import Path

from orchestrator.node.fabric import fabric_checks
from orchestrator.node.runtime import RUNTIMES, runtime_named
from orchestrator.records.hardware import Node
from orchestrator.records.health import Health


def check_health(node: Node, thorough: bool = False) -> Health:
    probes = {name: runtime_named(name).probe(node, thorough) for name in RUNTIMES}
    folders = sorted({folder for probe in probes.values() for folder in probe.folders})
    return Health(
        runtimes=probes,
        free_gib={folder: _free_gib(Path(folder)) for folder in folders},
        checks=list(fabric_checks(node)) if thorough else [],
    )


def _free_gib(path: Path) -> float:
    try:
        return shutil.disk_usage(path).free / 2**30
    except OSError:  # not made yet, or not ours to look in
        return _free_gib(path.parent)
