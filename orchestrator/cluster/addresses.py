"""Finds this machine's address on a cluster's network."""

import socket

import psutil

from orchestrator.errors import OrchestrateError

LOOPBACK = "127.0.0.1"


def interface_address(name: str) -> str:
    addresses = {
        interface: address.address
        for interface, of_interface in psutil.net_if_addrs().items()
        for address in reversed(of_interface)
        if address.family == socket.AF_INET
    }
    if name not in addresses:
        raise OrchestrateError(
            f"{socket.gethostname()} has no interface {name} with an IPv4 address. "
            f"Give --interface one of: {', '.join(addresses)}."
        )
    return addresses[name]


def address_towards(host: str) -> str:
    """The one that this machine would send from. Nothing is sent."""
    try:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host, 9))
            return str(probe.getsockname()[0])
    except OSError as error:
        raise OrchestrateError(
            f"{socket.gethostname()} has no route to {host} ({error.strerror}). "
            "Name the cluster's network with --interface."
        ) from None
