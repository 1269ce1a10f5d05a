"""Writes a file whole or not at all."""

import contextlib
import os
import stat
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, content: bytes | Iterable[bytes], mode: int = 0o666) -> None:
    """Replaces the path itself, so a link there is never followed.

    A file that is replaced keeps its permissions. A new one gets `mode`, less the umask.
    """
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(FileNotFoundError):
                if stat.S_ISREG(old_mode := path.lstat().st_mode):
                    os.fchmod(file.fileno(), old_mode & 0o777)
            file.writelines([content] if isinstance(content, bytes) else content)
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
