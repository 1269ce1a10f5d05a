"""The PyTorch engine. Importing this module does not import PyTorch."""

from __future__ import annotations

from ..request import Request

MODULES = ("torch", "numpy")


def variables(request: Request, threads: int) -> dict[str, str]:
    """What PyTorch reads as it loads."""
    name = "TORCHINDUCTOR_COMPILE_THREADS"
    return {name: request.env.get(name, str(threads))}
