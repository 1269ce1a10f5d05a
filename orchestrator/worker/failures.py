"""Says in one line why a trial gave no figure."""

from __future__ import annotations

import contextlib
import dis
import re
import traceback
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

from .request import Request

if TYPE_CHECKING:
    from .workloads.network import NetworkRequest

# The engines' own words. Neither has an exception of its own for all of these.
_OUT_OF_MEMORY = re.compile(
    r"(CUDA|CUDA( driver)? error:|CUDA:|[Cc]uda failure( \d+)?|cudaMalloc( retry)? failed:)"
    r" '?out of memory"
    r"|Failed to (find|get) any [\w ]*convolution algorithm"
    r"|Failed to allocate CPU Memory|std::bad_alloc|(CUDNN|CUBLAS)_STATUS_ALLOC_FAILED"
    r"|DefaultCPUAllocator: can't allocate memory"
    # MXNet's limit on a tensor's size, which stops larger batches just as memory does.
    r"|larger than 2\^31 elements"
)
_PEER_GONE = re.compile(r"Connection (closed|reset) by peer|ncclRemoteError")


class CaseError(Exception):
    """The message is the whole story, for the user."""

    status = "failed"
    fault: str | None = None


class ImpossibleCaseError(CaseError):
    """A combination that cannot exist, which only the loaded model shows."""

    status = "skipped"


class LostError(CaseError):
    """No fault of the case's, so the trial is worth another attempt."""

    status = "lost"


class NodeError(LostError):
    fault = "node"


class PeerGoneError(LostError):
    fault = "peer"


def required(request: Request, *names: str) -> list[Any]:
    """The values of a workload's keys. The driver gives them all, so there are no defaults."""
    missing = [name for name in names if request.params.get(name) is None]
    if missing:
        raise CaseError(f"a request for {request.mode} needs: {', '.join(missing)}")
    return [request.params[name] for name in names]


def is_out_of_memory(error: BaseException, request: Request) -> bool:
    """It is a finding and not a failure, so an error that merely uses the words does not count."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return _is_an_engines(error, request) and bool(_OUT_OF_MEMORY.search(str(error)))


def _is_an_engines(error: BaseException, request: Request) -> bool:
    """Engines raise RuntimeErrors from native code. A `raise` in the user's files is not theirs."""
    if not isinstance(error, RuntimeError):
        return False
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if not (last and request.model_file):
        return True
    code = last.tb_frame.f_code
    is_users = Path(request.model_file).resolve().parent in Path(code.co_filename).parents
    return not (is_users and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS")


@contextlib.contextmanager
def explaining_shapes(
    request: NetworkRequest, failures: tuple[type[Exception], ...]
) -> Iterator[None]:
    """For a model's first pass, where an engine's complaint is mostly about the input."""
    try:
        yield
    except failures as error:
        if is_out_of_memory(error, request) or "no kernel image" in str(error):
            raise
        shapes = ", ".join("x".join(map(str, spec.shape)) for spec in request.inputs)
        raise CaseError(f"the model cannot run on input {shapes}: {one_line(error)}") from error


def one_line(error: BaseException) -> str:
    """An engine's message comes wrapped in a native stack trace and source positions."""
    lines = [line for line in str(error).splitlines() if line.strip()]
    said = [line for line in lines if not line.startswith((" ", "Traceback", "Stack trace"))]
    # An error in a DataLoader's worker comes with that process's whole traceback.
    text = " ".join(said[-1:] if str(error).startswith("Caught ") else (said or lines)[:3])
    text = re.sub(
        r"\[\d\d:\d\d:\d\d\] \S+:\d+: |MXNetError: |Check failed: |\S+CaseError: ", "", text
    ).strip()
    kind = type(error).__name__
    if kind == "MXNetError" or isinstance(error, CaseError):
        return text[:500]
    return f"{kind}: {text}"[:500] if text else kind


def describe(error: BaseException, request: Request) -> dict[str, str | None]:
    reason = one_line(error)
    if isinstance(error, CaseError):
        return {"status": error.status, "reason": reason, "fault": error.fault}
    if is_out_of_memory(error, request):
        return {"status": "out_of_memory", "reason": reason}
    if request.ranks > 1 and _PEER_GONE.search(str(error)):
        return {"status": "lost", "reason": reason, "fault": "peer"}
    if "no kernel image is available" in str(error):
        reason = f"this build of {request.engine} has no code for this GPU's architecture"
    return {"status": "failed", "reason": reason + _place_in_users_code(error, request)}


def _place_in_users_code(error: BaseException, request: Request) -> str:
    if request.model_file:
        folder = Path(request.model_file).resolve().parent
        for frame in reversed(traceback.extract_tb(error.__traceback__)):
            if folder in Path(frame.filename).parents:
                return f" ({Path(frame.filename).relative_to(folder)}, line {frame.lineno})"
    return ""
