"""Sees one trial through to its reply, its death or its deadline."""

import json
import re
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from pydantic import ValidationError

from orchestrator.node.runtime import IDLE, SIGNALLED, STDOUT, STOPS, Exit, Worker
from orchestrator.records.base import first_problem
from orchestrator.records.trial import Reply, Timing

LOG_HEAD, LOG_TAIL = 32_000, 96_000
MAX_REPLY_BYTES = 200_000_000
POLL_SECONDS = 0.25
# Characters of a trial's output in its reason.
MAX_QUOTED = 400
# PyTorch's NCCL backend aborts a rank whose peer has died.
_PEER_DIED = re.compile(r"ncclRemoteError|remote process exit|Connection closed by remote peer")
_RANK_ENDED = re.compile(r"^rank \d+ ended with code (-?\d+)", re.MULTILINE)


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
        kept = self._kept.removesuffix(IDLE)
        return (kept[:LOG_HEAD] + gap + kept[LOG_HEAD:]).decode(errors="replace")


class Supervised(NamedTuple):
    reply: Reply
    log: str
    # Whether the worker can take another trial. If not, it is for the caller to close it.
    is_idle: bool = False


def supervise(
    worker: Worker, request: str, timeout: float, why_stop: Callable[[], Reply | None]
) -> Supervised:
    log, answer, last_words = Log(), bytearray(), b""
    deadline = time.monotonic() + timeout

    def take(wait: float) -> bool:
        nonlocal last_words
        chunks = worker.read(wait)
        for stream, chunk in chunks:
            if stream == STDOUT:
                answer.extend(chunk)
            else:
                log.add(chunk)
                last_words = (last_words + chunk)[-len(IDLE) :]
        return bool(chunks)

    def ending(otherwise: Reply, is_idle: bool = False) -> Supervised:
        """A reply stands, whatever happens after it."""
        said, _, stops = answer.removesuffix(IDLE).partition(STOPS)
        replied = said.endswith(b"}\n") or len(said) > MAX_REPLY_BYTES
        reply = _validated(said) if replied else otherwise
        if reply.timing and stops.endswith(b"\n"):
            reply = reply.model_copy(
                update={"timing": _with_stops(reply.timing, json.loads(stops))}
            )
        return Supervised(reply, log.text(), is_idle)

    worker.send(request.encode() + b"\n")
    while True:
        heard = take(POLL_SECONDS)
        if last_words == IDLE and answer.endswith(IDLE):
            return ending(_died(Exit(0), log.text()), is_idle=True)
        if not heard and (ended := worker.exit()):
            for _ in range(100):  # bounded, because a child of the worker may go on printing
                if not take(0):
                    break
            return ending(_died(ended, log.text()))
        if stopped := why_stop():
            return ending(stopped)
        if time.monotonic() > deadline or len(answer) > MAX_REPLY_BYTES:
            reason = f"no result after {timeout:g} s; raise measure.timeout if it is only slow"
            if last := _end_of(log.text()):
                reason += f". Its output ends: {last}"
            return ending(Reply(status="timeout", reason=reason))


def _validated(answer: bytearray) -> Reply:
    """A vendor's image may print a banner before the worker starts."""
    try:
        return Reply.model_validate_json(answer.rstrip().rpartition(b"\n")[2])
    except ValidationError as error:
        reason = f"the worker's reply is invalid: {first_problem(error)}"
        return Reply(status="failed", reason=reason)


def _with_stops(timing: Timing, stops: list[tuple[float, float]]) -> Timing:
    """Only a stop inside a timed window counts."""
    seconds = sum(
        max(0, min(stop_end, end) - max(stop_start, start))
        for stop_start, stop_end in stops
        for start, end in timing.windows
    )
    return timing.model_copy(update={"stopped_seconds": seconds})


def _died(ended: Exit, log: str) -> Reply:
    if ended.out_of_memory:
        return Reply(
            status="out_of_memory", reason="the trial was killed for using too much host memory"
        )
    number = ended.code - SIGNALLED
    if number in (signal.SIGKILL, signal.SIGTERM):  # from outside, unlike a crash
        return Reply(status="lost", reason=f"the worker was killed by signal {number}")
    rank = _RANK_ENDED.search(log)
    if (-int(rank[1]) if rank else number) == signal.SIGABRT and _PEER_DIED.search(log):
        return Reply(status="lost", reason="NCCL aborted, since a peer had gone", fault="peer")
    if 0 < number < signal.NSIG:
        how = f"crashed with signal {number} ({signal.strsignal(number)})"
    else:
        how = f"exited with code {ended.code}"
    last = next((line for line in reversed(log.splitlines()) if line.strip()), "")
    return Reply(
        status="failed", reason=f"the worker {how}{': ' if last else ''}{last.strip()[:200]}"
    )


def _end_of(log: str) -> str:
    return " | ".join(filter(None, map(str.strip, log.splitlines()[-3:])))[-MAX_QUOTED:]
