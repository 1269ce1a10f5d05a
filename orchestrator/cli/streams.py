"""Standard output and error that outlive their reader."""

import errno
import io
import os
import sys
from typing import Any

# The other end of a pipe has closed, or the terminal has gone.
_NO_READER = (errno.EPIPE, errno.EIO)


class _Stream(io.FileIO):
    """Drops what nobody reads, so that `| head` changes neither a run nor an exit code."""

    _has_failed = False

    def write(self, content: Any) -> int:
        try:
            return len(content) if self._has_failed else super().write(content)
        except OSError as error:
            # Progress is never worth stopping for. Data that does not fit the disk is an error.
            if error.errno in _NO_READER or self.fileno() == 2:
                return len(content)
            self._has_failed = True  # it is raised once, and not again as Python exits
            raise


def open_streams() -> None:
    for name, number in (("stdout", 1), ("stderr", 2)):
        if getattr(sys, name) is None:  # it was closed, and the next file would take its number
            os.dup2(os.open(os.devnull, os.O_WRONLY), number)
        raw = _Stream(number, "w", closefd=False)
        text = io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "replace", line_buffering=True)
        setattr(sys, name, text)
