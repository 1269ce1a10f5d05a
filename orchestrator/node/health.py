"""Looks at what this node can run trials in."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from orchestrator.node.cache import cache_folder
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.environments.integrity import damage
from orchestrator.node.process import baked, installed_at
from orchestrator.records.hardware import Node
from orchestrator.records.health import Health


def check_health(node: Node, thorough: bool = False) -> Health:
    """`thorough` also checks every installed environment. A run checks those that it uses."""
    from orchestrator.node.containers import engine, images  # the SDK is slow to import

    disks = [cache_folder()]
    health = Health(baked=[name for name, one in ENVIRONMENTS.items() if baked(one)])
    if thorough:
        health = health.model_copy(update={"damaged": dict(_damaged())})
    try:
        with engine.connect() as client:
            info = client.info()
            current = [name for name, one in ENVIRONMENTS.items() if images.current(client, one)]
    except engine.DockerUnusableError as error:
        health = health.model_copy(update={"docker_problem": str(error)})
    else:
        disks.append(Path(info["DockerRootDir"]))
        can_use_gpus = engine.gpu_driver(info, [gpu.uuid for gpu in node.gpus])
        health = health.model_copy(
            update={
                "docker_version": info["ServerVersion"],
                "toolkit_problem": None if can_use_gpus else engine.NO_TOOLKIT,
                "images": current,
            }
        )
    return health.model_copy(update={"free_gib": {str(disk): _free_gib(disk) for disk in disks}})


def _damaged() -> Iterator[tuple[str, str]]:
    for name, environment in ENVIRONMENTS.items():
        folder = installed_at(environment)
        if folder.is_dir() and (problem := damage(environment, folder)):
            yield name, problem


def _free_gib(path: Path) -> float:
    try:
        return shutil.disk_usage(path).free / 2**30
    except OSError:  # not made yet, or not ours to look in
        return _free_gib(path.parent)
