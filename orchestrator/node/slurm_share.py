"""Keeps a process to its Slurm job's part of the node, where Slurm itself does not."""

import os

from orchestrator.errors import OrchestrateError
from orchestrator.node.inventory import physical_cores
from orchestrator.node.nvml.inventory import inventory


def keep_to_share(cpus: list[int], cpu_count: int, hands_out_gpus: bool) -> None:
    """Slurm numbers `cpu_count` CPUs core by core, and may count a core or a thread as one."""
    threads = [cpu for core in physical_cores() for cpu in core]
    is_unconfined = len(threads) == os.cpu_count()
    if is_unconfined and len(threads) >= cpu_count > len(cpus):
        each = len(threads) // cpu_count
        os.sched_setaffinity(0, [threads[cpu * each + i] for cpu in cpus for i in range(each)])

    visible, count = os.environ.get("CUDA_VISIBLE_DEVICES"), os.environ.get("SLURM_GPUS_ON_NODE")
    if not hands_out_gpus or visible not in (None, "NoDevFiles"):
        return
    # Slurm has not said which GPUs are the job's, so they must be none or all.
    if not int(count or 0):
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    elif int(count or 0) >= len(inventory(None)[1]):
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    else:
        raise OrchestrateError(
            f"Slurm gave the job {count} of its GPUs, and does not say which. "
            "Ask for all of them, or have File= set in gres.conf."
        )
