"""A server that does next to nothing: `fast_server.py PORT TOKENS_A_SECOND`, with 0 for no limit.

It writes one token to each open stream in turn, each as an event and a write of its own.
"""

import asyncio
import json
import re
import sys
import time
from collections import deque
from typing import Any

HEAD = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: %s\r\nTransfer-Encoding: chunked\r\n\r\n"  # noqa: E501
END = b"0\r\n\r\n"
# Written between two looks at the sockets.
BURST = 64


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


def event(text: str, reason: str | None = None, **more: Any) -> bytes:
    choices = [{"index": 0, "text": text, "logprobs": None, "finish_reason": reason}]
    fields = {"id": "cmpl-0", "object": "text_completion", "created": 0, "model": "fast"}
    return chunk(b"data: %s\n\n" % json.dumps(fields | {"choices": choices} | more).encode())


TOKEN = event(" word")
streams: deque["Stream"] = deque()


class Stream(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self.transport, self._received = transport, b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, found, body = self._received.partition(b"\r\n\r\n")
        size = re.search(rb"(?i)content-length: *(\d+)", head)
        if not found or len(body) < int(size[1] if size else 0):
            return
        if asked := re.search(rb'"max_tokens": *(\d+)', body):
            self.wanted = self.left = int(asked[1])
            self.read = body.partition(b'"prompt": [')[2].count(b",") + 1
            self.transport.write(HEAD % b"text/event-stream")
            streams.append(self)
        else:
            self.transport.write(
                HEAD % b"application/json" + chunk(b'{"data": [{"id": "fast"}]}') + END
            )
            self.transport.close()

    def write_token(self) -> None:
        self.transport.write(TOKEN)
        self.left -= 1
        if self.left:
            streams.append(self)
            return
        usage = {"prompt_tokens": self.read, "completion_tokens": self.wanted}
        self.transport.write(event("", "length", usage=usage) + chunk(b"data: [DONE]\n\n") + END)
        self.transport.close()


async def main(port: int, rate: float) -> None:
    await asyncio.get_running_loop().create_server(Stream, "127.0.0.1", port, backlog=8192)
    due = time.monotonic()
    while True:
        count = min(BURST, len(streams))
        for stream in (streams.popleft() for _ in range(count)):
            if not stream.transport.is_closing():
                stream.write_token()
        due = max(due + (count / rate if rate else 0), time.monotonic() - 0.01)
        await asyncio.sleep(max(0, due - time.monotonic()) if count else 0.0005)


asyncio.run(main(int(sys.argv[1]), float(sys.argv[2])))
