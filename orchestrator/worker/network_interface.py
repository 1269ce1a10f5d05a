"""Keeps collective libraries on the network that the trial's ranks meet on."""

from __future__ import annotations

import contextlib
import fcntl
import socket
import struct

_GET_ADDRESS = 0x8915  # SIOCGIFADDR


def interface_variables(address: str) -> dict[str, str]:
    """Left alone, Gloo and NCCL listen on every interface, or choose one by the host's name."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                answer = fcntl.ioctl(probe, _GET_ADDRESS, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address:
                    return {"GLOO_SOCKET_IFNAME": name, "NCCL_SOCKET_IFNAME": f"={name}"}
    return {}
