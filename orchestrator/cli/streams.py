"""Standard output and error that outlive their reader."""

import errno
import io
import sys
from typing import Any

# The other end of a pipe has closed, or the terminal has gone.
_NO_READER = (errno.EPIPE, errno.EIO)


class _Stream(io.FileIO):
    """Drops what nobody reads, so that `| head` changes neither a run nor an exit code."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            # Progress is never worth stopping for. Data that does not fit the disk is an error.
            if error.errno in _NO_READER or self.fileno() == 2:
                return len(content)
            raise


def open_streams() -> None:
    for name, number in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is not None:
            raw = _Stream(number, "w", closefd=False)
            text = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "replace", line_buffering=True)
            setattr(sys, name, text)
