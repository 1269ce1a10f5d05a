"""What is known, before anything starts, to keep an engine off a node's hardware."""

import re

from orchestrator.records.hardware import Gpu, Node
from orchestrator.spec.case import Case
from orchestrator.spec.engines import ENGINES


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))


def lacks_precision(case: Case, gpu: Gpu) -> str | None:
    needed = ENGINES[case.engine].dtypes["gpu"].get(case.dtype, (0, 0))
    if gpu.compute_capability and gpu.compute_capability < needed:
        return f"{case.dtype} needs compute capability {_dotted(needed)}; use float16 or amp"
    return None


def obstacle(engine: str, node: Node, gpu: Gpu | None) -> str | None:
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
            f"{pinned} runs on compute capability {_dotted(facts.oldest_gpu)} to "
            f"{_dotted(facts.newest_gpu)}, and {gpu.name} has {_dotted(capability)}; "
            f"{facts.way_out}"
        )
    driver = tuple(map(int, re.findall(r"\d+", node.driver or "")))
    if driver and driver < facts.oldest_driver:
        return (
            f"{pinned} needs NVIDIA driver {_dotted(facts.oldest_driver)} or newer, and "
            f"{node.name} has {node.driver}; upgrade it"
        )
    return None
