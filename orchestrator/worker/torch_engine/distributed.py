"""Joins a trial's ranks for DistributedDataParallel: NCCL on GPUs, Gloo on CPUs."""

from __future__ import annotations

import contextlib
import fcntl
import os
import socket
import struct
from typing import Any

import torch

from .. import nccl
from ..request import Request

_GET_ADDRESS = 0x8915  # SIOCGIFADDR


def join(request: Request) -> None:
    nccl.start_log()
    # Left alone, both listen on every interface, or choose one by the host's name.
    interface = _interface(request.address)
    if interface:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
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


def data_parallel(model: Any, request: Request, device: Any) -> Any:
    join(request)
    device_ids = [device.index] if request.device == "gpu" else None
    return torch.nn.parallel.DistributedDataParallel(
        model, device_ids, gradient_as_bucket_view=True
    )


def transports(request: Request) -> list[str]:
    if not torch.distributed.is_initialized():
        return []
    return nccl.transports(nccl.read_log()) if request.device == "gpu" else ["Gloo over TCP"]


def _interface(address: str) -> str | None:
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address:
                    return name
    return None
