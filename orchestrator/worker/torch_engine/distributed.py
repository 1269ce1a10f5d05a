"""Joins a trial's ranks for DistributedDataParallel: NCCL on GPUs, Gloo on CPUs."""

from __future__ import annotations

import os
import socket
from typing import Any

import torch

from .. import nccl
from ..network_interface import interface_variables
from ..request import Request


def join(request: Request) -> None:
    nccl.start_log()
    for name, value in interface_variables(request.address).items():
        os.environ.setdefault(name, value)
    place = (request.root_address, request.port + 1)
    store = torch.distributed.TCPStore(
        *place,
        request.ranks,
        is_master=not request.rank,
        master_listen_fd=None if request.rank else socket.create_server(place).detach(),
    )
    on_gpu = request.device == "gpu"
    torch.distributed.init_process_group(
        "nccl" if on_gpu else "gloo", store=store, rank=request.rank, world_size=request.ranks
    )


def data_parallel(model: Any, device: Any, has_unused_weights: bool) -> Any:
    return torch.nn.parallel.DistributedDataParallel(
        model,
        [device.index] if device.type == "cuda" else None,
        gradient_as_bucket_view=True,
        find_unused_parameters=has_unused_weights,
    )


def on_any_rank(holds: bool, device: Any) -> bool:
    count = torch.tensor([int(holds)], device=device)
    torch.distributed.all_reduce(count)
    return bool(count.item())


def transports(request: Request) -> list[str]:
    if not torch.distributed.is_initialized():
        return []
    return nccl.transports(nccl.read_log()) if request.device == "gpu" else ["Gloo over TCP"]
