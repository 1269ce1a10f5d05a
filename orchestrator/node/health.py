"""Looks at what this node can run trials in."""

import shutil
from pathlib import Path

from orchestrator.node.cache import cache_folder
from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.process import baked
from orchestrator.records.hardware import Node
from orchestrator.records.health import Health


def check_health(node: Node) -> Health:
    from orchestrator.node.containers import engine, images  # the SDK is slow to import

    disks = [cache_folder()]
    health = Health(baked=[name for name, one in ENVIRONMENTS.items() if baked(one)])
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


def _free_gib(path: Path) -> float:
    try:
        return shutil.disk_usage(path).free / 2**30
    except OSError:  # not made yet, or not ours to look in
        return _free_gib(path.parent)
