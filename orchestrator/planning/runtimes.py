"""Chooses a runtime once for each kind of hardware, so that pooled trials share one."""

from collections import defaultdict
from collections.abc import Iterator

from orchestrator.choices import RuntimeChoice
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.planning.plan import Plan
from orchestrator.records.health import Health
from orchestrator.records.run import Software
from orchestrator.records.trial import RuntimeName
from orchestrator.spec.case import Case


def choose_runtimes(
    plan: Plan, health: dict[str, Health], requested: RuntimeChoice
) -> Iterator[tuple[Software, str]]:
    """Each choice, with its reason."""
    cases: dict[tuple[str, str], Case] = {}
    nodes = defaultdict(set)
    for planned in plan.cases:
        if planned.hardware and (pool := plan.pools.get(planned.id)):
            key = planned.hardware, planned.case.environment
            cases[key] = planned.case
            nodes[key].add(pool)
    for key, case in cases.items():
        names = sorted({name for pool in nodes[key] for name in pool.node_names})
        runtime, why = _choose(case, {name: health[name] for name in names}, requested)
        yield (
            Software(hardware=key[0], name=key[1], is_image=bool(case.image), runtime=runtime),
            why,
        )


def _choose(
    case: Case, nodes: dict[str, Health], requested: RuntimeChoice
) -> tuple[RuntimeName, str]:
    problems = {
        name: problem
        for name, health in nodes.items()
        if (problem := health.docker_problem or (case.device == "gpu" and health.toolkit_problem))
    }
    if requested == "process":
        if case.image:
            raise InputError(f"image: {case.image} needs a container. Drop --runtime process.")
        return "process", "as asked"
    if requested == "docker" or case.image:
        for name, problem in problems.items():
            raise OrchestrateError(f"{name} cannot run containers: {problem}.")
        return "docker", "the job names an image" if case.image else "as asked"
    if all(case.environment in health.baked for health in nodes.values()):
        return "process", "the node's own image has the environment"
    for problem in problems.values():
        return "process", problem.partition(";")[0]
    if case.device == "cpu" and not all(case.environment in one.images for one in nodes.values()):
        return "process", f"the {case.environment} image is not built"
    return "docker", "a Docker engine answers"
