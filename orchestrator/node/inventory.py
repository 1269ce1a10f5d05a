"""What this machine has."""

import math
import os
import platform
import re
import socket

from orchestrator.node import fabric
from orchestrator.node.fabric import read_text
from orchestrator.node.nvml.inventory import inventory
from orchestrator.records.hardware import Node
from orchestrator.spec.secrets import without_home


def take_inventory() -> Node:
    driver, gpus, problem = inventory(os.environ.get("CUDA_VISIBLE_DEVICES"))
    model = re.search(r"^model name\s*:\s*(.+)", read_text("/proc/cpuinfo"), re.MULTILINE)
    return Node(
        name=socket.gethostname(),
        machine=read_text("/proc/sys/kernel/random/boot_id"),
        architecture=f"{platform.system()} {platform.machine()}",
        cpu=" ".join(model[1].split()) if model else platform.machine(),
        cores=_cores(),
        memory_mib=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20,
        rdma_devices=fabric.rdma_devices(),
        ports=fabric.ports(),
        nccl_settings={name: without_home(text) for name, text in fabric.nccl_settings().items()},
        driver=driver,
        gpus=gpus,
        gpu_problem=problem,
    )


def _cores() -> list[list[int]]:
    """Hyperthreads stay together, since two trials on one core would slow each other."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores: dict[str, list[int]] = {}
    for cpu in sorted(affinity(0)) if affinity else range(os.cpu_count() or 1):
        siblings = read_text(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings or str(cpu), []).append(cpu)
    return list(cores.values())[: _quota()]


def _quota() -> int | None:
    """A container's CPU limit. More threads than that would be throttled, mid-step."""
    old = [read_text(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us") for name in ("quota", "period")]
    quota, period = read_text("/sys/fs/cgroup/cpu.max").split() or old
    return max(1, math.floor(int(quota) / int(period))) if quota.isdigit() else None
