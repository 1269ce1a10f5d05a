"""Looking after nodes: checking them, and building images."""

import platform
from collections.abc import Callable, Sequence

from orchestrator.api.surveying import looking_at
from orchestrator.cluster.launchers import Cluster
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError, OrchestrateError
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.health import check_health
from orchestrator.node.inventory import take_inventory
from orchestrator.node.owner import Owner, scratch_folder
from orchestrator.planning.diagnosis import diagnose
from orchestrator.records.health import Check
from orchestrator.records.run import Software


def doctor(cluster: Cluster) -> list[Check]:
    """What each node has, and what would stop a run there."""
    if cluster.is_this_machine:
        node = take_inventory()
        return diagnose(node, check_health(node, thorough=True))
    with looking_at(cluster) as (nodes, fleet):
        health = fleet.ask_all("health", thorough=True)
    return [check for node in nodes for check in diagnose(node, health[node.name])]


def build_image(
    name: str, base: str | None, baked: Sequence[str], say: Callable[[str], None]
) -> str:
    for given, known in (
        (name, [*ENVIRONMENTS, "node"]),
        *((wanted, list(ENVIRONMENTS)) for wanted in baked),
    ):
        if given not in known:
            raise InputError(f"There is no image {given}. {suggestion(given, known)}")
    if baked and name != "node":
        raise InputError("--with is for the node image. Remove it.")

    from orchestrator.node.containers import build, engine

    with engine.connect() as client:
        if name == "node":
            usual = "torch-arm64" if platform.machine() == "aarch64" else "mxnet-cpu"
            environments = [ENVIRONMENTS[wanted] for wanted in dict.fromkeys(baked or [usual])]
            return build.build_node(client, environments, base, say)
        return build.build_engine(client, ENVIRONMENTS[name], base, say)


def build_for_apptainer(name: str, say: Callable[[str], None]) -> str:
    """Returns its identity."""
    from orchestrator.node.apptainer.runtime import ApptainerRuntime

    if name not in ENVIRONMENTS:
        raise InputError(f"There is no environment {name}. {suggestion(name, ENVIRONMENTS)}")
    if problem := ApptainerRuntime.probe(take_inventory(), False).problem:
        raise OrchestrateError(f"{problem}.")
    software = Software(hardware="", name=name, is_image=False, runtime="apptainer")
    owner = Owner(scratch_folder())
    try:
        return ApptainerRuntime(software, owner, say).identity
    finally:
        owner.release()
