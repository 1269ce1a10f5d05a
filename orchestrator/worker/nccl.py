"""Finds which transports NCCL really used. It falls back to sockets without a word."""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path


def start_log() -> None:
    """Call it before NCCL starts."""
    os.environ["NCCL_DEBUG"] = "INFO"
    os.environ["NCCL_DEBUG_FILE"] = str(Path(tempfile.gettempdir(), f"nccl-{os.getpid()}.log"))


def read_log() -> str:
    path = Path(os.environ.get("NCCL_DEBUG_FILE", ""))
    return path.read_text(errors="replace") if path.is_file() else ""


def transports(log: str) -> list[str]:
    """Such as P2P, SHM, NET/IB and NET/Socket."""
    return sorted(set(re.findall(r" via (NET/\w+|[A-Z]\w+)", log)))
