"""Keeps the ranks of a trial in step, over a socket to rank 0.

Ranks share one clock. Reading it is a barrier, and gives every rank the same time, so all make
the same decisions, take the same number of steps, and count the slowest one's time.
"""

from __future__ import annotations

import json
import socket
import time
from typing import IO, Any

from .failures import LostError, PeerGoneError

RENDEZVOUS_SECONDS = 120


class Group:
    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self._peers: list[IO[bytes]] = []

    def meet(self, host: str, port: int, token: str) -> None:
        try:
            if self.size > 1:
                (self._join if self.rank else self._host)(host, port, token)
        except OSError as error:
            raise LostError(
                f"the ranks could not meet at {host}:{port} ({error}); nodes must reach each "
                "other on all TCP ports"
            ) from None

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, for every rank."""
        return self._exchange(value)[0]

    def clock(self) -> float:
        return self._exchange(None)[1] if self._peers else time.monotonic()

    def _exchange(self, value: Any) -> tuple[list[Any], float]:
        try:
            if self.rank:
                _send(self._peers[0], value)
                values, now = json.loads(self._peers[0].readline())
                return values, now
            values = [value, *(json.loads(peer.readline()) for peer in self._peers)]
            now = time.monotonic()
            for peer in self._peers:
                _send(peer, [values, now])
        except (OSError, ValueError):
            raise PeerGoneError("another rank of the trial went away") from None
        return values, now

    def _host(self, host: str, port: int, token: str) -> None:
        streams: dict[int, IO[bytes]] = {}
        with socket.create_server((host, port), backlog=self.size) as server:
            server.settimeout(RENDEZVOUS_SECONDS)
            while len(streams) < self.size - 1:
                connection = server.accept()[0]
                connection.settimeout(RENDEZVOUS_SECONDS)
                stream = _stream(connection)
                given, _, rank = stream.readline(200).partition(b" ")
                if given == token.encode():
                    connection.settimeout(None)
                    streams[int(rank)] = stream
        self._peers = [streams[rank] for rank in sorted(streams)]

    def _join(self, host: str, port: int, token: str) -> None:
        deadline = time.monotonic() + RENDEZVOUS_SECONDS
        while not self._peers:
            try:
                connection = socket.create_connection((host, port), RENDEZVOUS_SECONDS)
            except ConnectionRefusedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
            else:
                connection.settimeout(None)
                connection.sendall(f"{token} {self.rank}\n".encode())
                self._peers = [_stream(connection)]


def _stream(connection: socket.socket) -> Any:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection.makefile("rwb")


def _send(peer: IO[bytes], value: Any) -> None:
    peer.write(json.dumps(value).encode() + b"\n")
    peer.flush()
