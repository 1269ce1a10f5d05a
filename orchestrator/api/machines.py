"""Looking after nodes: checking them, and building images."""

import platform
from collections.abc import Callable, Sequence

from orchestrator.api.surveying import looking_at
from orchestrator.core.values import suggestion
from orchestrator.errors import InputError
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.health import check_health
from orchestrator.node.inventory import take_inventory
from orchestrator.planning.diagnosis import diagnose
from orchestrator.records.health import Check


def doctor(*, address: str | None = None) -> list[Check]:
    """What each node has, and what would stop a run there."""
    if address is None:
        node = take_inventory()
        return diagnose(node, check_health(node, thorough=True))
    with looking_at(address) as (nodes, fleet):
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
