"""What is known, before anything starts, to keep an engine off a node's hardware."""

import re

from orchestrator.core.dtypes import dotted
from orchestrator.core.engines import ENGINES
from orchestrator.records.hardware import Gpu, Node


def incompatibility(engine: str, node: Node, gpu: Gpu | None) -> str | None:
    """For the engine's pinned build. What a job's own image can do is not known."""
    facts = ENGINES[engine]
    pinned = f"the pinned {facts.title}"
    if node.architecture != "Linux x86_64":
        return f"{pinned} is built for Linux x86_64, not {node.architecture}"
    if gpu is None:
        return None
    capability = gpu.compute_capability
    if capability and not facts.oldest_gpu <= capability <= facts.newest_gpu:
        return (
            f"{pinned} runs on compute capability {dotted(facts.oldest_gpu)} to "
            f"{dotted(facts.newest_gpu)}, and {gpu.name} has {dotted(capability)}; "
            f"{facts.hint}"
        )
    driver = tuple(map(int, re.findall(r"\d+", node.driver or "")))
    if driver and driver < facts.oldest_driver:
        return (
            f"{pinned} needs NVIDIA driver {dotted(facts.oldest_driver)} or newer, and "
            f"{node.name} has {node.driver}; upgrade it"
        )
    return None
