"""The cases that a job may come to on hardware that is not known yet, as for a bundle."""

from collections.abc import Iterator

from orchestrator.core.case import Case
from orchestrator.planning.needs import skip_reason, wanted_width
from orchestrator.planning.preflight import builds_of
from orchestrator.records.hardware import Gpu
from orchestrator.workloads import resolve, with_each_engine

# One for each set of precisions, since those decide what a case needs.
_CARDS = [
    Gpu(index=0, uuid="", name="any", memory_mib=2**20, compute_capability=capability)
    for capability in ((7, 0), (8, 0), (9, 0))
]


def possible_cases(swept: Case, architecture: str) -> Iterator[tuple[Case, str | None]]:
    """Each resolved, with a build that may run it. One with its own image or Python has none."""
    devices, nodes = wanted_width(swept)
    cards: list[Gpu | None] = [] if swept.device == "cpu" else [*_CARDS]
    for gpu in cards if swept.device == "gpu" else [*cards, None]:
        for option in with_each_engine(swept):
            case = resolve(option, "gpu" if gpu else "cpu", devices or 2, nodes or 2, gpu)
            if skip_reason(case, gpu):
                continue
            if not case.is_pinned:
                yield case, None
                continue
            for build in builds_of(case.engine, gpu):
                if build.architecture == architecture:
                    yield case, build.name
