"""Sees one worker through to its reply, its death or its deadline."""

import signal
import time
from collections.abc import Callable

from pydantic import ValidationError

from orchestrator.node.runtime import STDOUT, Exit, Worker
from orchestrator.records.trial import Reply

LOG_HEAD, LOG_TAIL = 32_000, 96_000
MOST_REPLY_BYTES = 200_000_000
POLL_SECONDS = 0.25


class Log:
    """The start and the end of a worker's output, however much it prints."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - LOG_HEAD - LOG_TAIL) > 0:
            del self._kept[LOG_HEAD : LOG_HEAD + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped:,} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[:LOG_HEAD] + gap + self._kept[LOG_HEAD:]).decode(errors="replace")


def supervise(
    worker: Worker, timeout: float, why_stop: Callable[[], Reply | None]
) -> tuple[Reply, str]:
    """Returns the reply and the log. The worker is gone afterwards."""
    log, answer = Log(), bytearray()
    deadline = time.monotonic() + timeout

    def take(wait: float) -> bool:
        chunks = worker.read(wait)
        for stream, chunk in chunks:
            (answer.extend if stream == STDOUT else log.add)(chunk)
        return bool(chunks)

    def drain() -> None:
        """Bounded, because a child of the worker may go on printing."""
        for _ in range(100):
            if not take(0):
                return

    try:
        while True:
            heard = take(POLL_SECONDS)
            if answer.endswith(b"}\n") or len(answer) > MOST_REPLY_BYTES:
                drain()
                return _validated(answer), log.text()
            if not heard and (ended := worker.exit()):
                drain()
                reply = _validated(answer) if answer.endswith(b"}\n") else _died(ended, log.text())
                return reply, log.text()
            if stopped := why_stop():
                return stopped, log.text()
            if time.monotonic() > deadline:
                reason = f"no result after {timeout:g} s; raise measure.timeout if it is only slow"
                return Reply(status="timeout", reason=reason), log.text()
    finally:
        worker.close()


def _validated(answer: bytearray) -> Reply:
    """A vendor's image may print a banner before the worker starts."""
    try:
        return Reply.model_validate_json(answer.rstrip().rpartition(b"\n")[2])
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return Reply(
            status="failed", reason=f"the worker's reply is invalid: {where} {first['msg']}"
        )


def _died(ended: Exit, log: str) -> Reply:
    if ended.out_of_memory:
        return Reply(
            status="out_of_memory", reason="the trial was killed for using too much host memory"
        )
    if -ended.code in (signal.SIGKILL, signal.SIGTERM):  # from outside, unlike a crash
        return Reply(status="lost", reason=f"the worker was killed by signal {-ended.code}")
    if ended.code < 0:
        how = f"crashed with signal {-ended.code} ({signal.strsignal(-ended.code)})"
    else:
        how = f"exited with code {ended.code}"
    last = next((line for line in reversed(log.splitlines()) if line.strip()), "")
    return Reply(
        status="failed", reason=f"the worker {how}{': ' if last else ''}{last.strip()[:200]}"
    )
