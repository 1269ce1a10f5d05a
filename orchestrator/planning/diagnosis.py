"""What would stop a run on a node, and the remedy."""

from collections import Counter
from collections.abc import Iterator

from orchestrator.planning.preflight import obstacle
from orchestrator.records.hardware import Gpu, Node
from orchestrator.records.health import Check, Health
from orchestrator.records.kinds import host, traits_of
from orchestrator.spec.engines import ENGINES

# For an environment, and for its wheels beside an image of it.
DISK_NEEDED_GIB = {"cpu": (1, 2), "gpu": (6, 20)}


def diagnose(node: Node, health: Health) -> list[Check]:
    checks = [("ok", "CPU", f"{host(node)}, {node.memory_mib / 1024:.0f} GiB of memory")]
    checks += [*_gpus(node), *_engines(node), *_docker(node, health), *_disks(node, health)]
    checks += [
        ("stop", "cache", f"{name} is damaged: {problem}. The next run that needs it reinstalls it")
        for name, problem in health.damaged.items()
    ]
    return [
        Check.model_validate({"node": node.name, "level": level, "subject": subject, "text": text})
        for level, subject, text in checks
    ]


def _describe(node: Node, gpu: Gpu) -> str:
    return ", ".join(trait for key, trait in traits_of(node, gpu).items() if key != "host CPU")


def _gpus(node: Node) -> Iterator[tuple[str, str, str]]:
    if node.gpu_problem:
        yield "stop", "GPUs", node.gpu_problem
    elif not node.gpus:
        yield "note", "GPUs", "no NVIDIA GPU was found; GPU cases will be skipped"
    for gpu in node.gpus:
        yield from (("note", "GPUs", f"GPU {gpu.index} {defect}") for defect in gpu.defects)
    for text, count in Counter(_describe(node, gpu) for gpu in node.gpus).items():
        yield "ok", "GPUs", f"{count} × {text}; driver {node.driver or 'unknown'}"


def _engines(node: Node) -> Iterator[tuple[str, str, str]]:
    """One engine's obstacle stops only its own cases, unless no engine is left."""
    models: list[Gpu | None] = [*{gpu.name: gpu for gpu in node.gpus}.values()]
    for gpu in models or [None]:
        found = {engine: obstacle(engine, node, gpu) for engine in ENGINES}
        for engine, reason in found.items():
            if reason:
                yield "stop" if all(found.values()) else "note", engine, reason
            else:
                yield "ok", engine, f"runs on {gpu.name if gpu else 'the CPU'}"


def _docker(node: Node, health: Health) -> Iterator[tuple[str, str, str]]:
    if health.baked:
        yield "ok", "runtime", f"this node's image has {', '.join(health.baked)}"
    elif health.docker_problem:
        yield "note", "Docker", f"{health.docker_problem}. Until then trials run as processes"
    else:
        built = ", ".join(health.images) or "none (see orchestrate image build)"
        yield "ok", "Docker", f"engine {health.docker_version}; current images: {built}"
        if node.gpus:
            problem = health.toolkit_problem
            yield "note" if problem else "ok", "toolkit", problem or "containers can be given GPUs"


def _disks(node: Node, health: Health) -> Iterator[tuple[str, str, str]]:
    least, wanted = DISK_NEEDED_GIB["gpu" if node.gpus else "cpu"]
    for path, free in health.free_gib.items():
        text = f"{free:.1f} GiB free in {path}"
        if free >= wanted or health.baked:
            yield "ok", "disk", text
        else:
            remedy = (
                f"a first run needs {least} to {wanted} GiB; free some, or set ORCHESTRATE_CACHE"
            )
            yield "stop" if free < least else "note", "disk", f"{text}, and {remedy}"
