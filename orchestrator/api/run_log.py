"""The run's log. All of it goes to the run's folder, and what users should see to its watcher."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from orchestrator.records.folder import RunFolder
from orchestrator.records.progress import Watcher
from orchestrator.report.safe import printable
from orchestrator.spec.redaction import Redactor

_LOGGER = logging.getLogger("orchestrator")


class RunLog(logging.Handler):
    """Lines are kept in memory until the folder exists."""

    def __init__(self, watcher: Watcher, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._watcher, self._redact, self._thread = watcher, redact, threading.get_ident()
        self._lines: list[str] = []
        self._file: TextIO | None = None

    def emit(self, record: logging.LogRecord) -> None:
        """A record with `lines` stands for one record for each of them."""
        if record.thread != self._thread:  # another run's
            return
        when = time.strftime("%F %T", time.localtime(record.created))
        opening = f"{when}.{int(record.msecs):03} {record.levelname:<7}"
        for message in getattr(record, "lines", None) or [record.getMessage()]:
            self._lines.append(line := f"{opening} {printable(self._redact(message))}")
            self._watcher.logged(line)
        if record.levelno >= logging.INFO:
            self._watcher.message(record.getMessage())
        self._write()

    def write_to(self, folder: RunFolder) -> None:
        self._file = folder.open_run_log()
        self._write()

    def _write(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # a full disk is reported where a trial is stored
                self._file.writelines(f"{line}\n" for line in self._lines)
                self._file.flush()
            self._lines.clear()

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()
        super().close()


@contextlib.contextmanager
def run_log(watcher: Watcher, secrets: dict[str, str]) -> Iterator[RunLog]:
    handler, level = RunLog(watcher, Redactor(secrets)), _LOGGER.level
    propagates = _LOGGER.propagate
    # The program's own handlers get the log only if it has asked for that much.
    _LOGGER.propagate = propagates and _LOGGER.isEnabledFor(logging.DEBUG)
    _LOGGER.setLevel(logging.DEBUG)
    _LOGGER.addHandler(handler)
    try:
        yield handler
    finally:
        _LOGGER.removeHandler(handler)
        _LOGGER.setLevel(level)
        _LOGGER.propagate = propagates
        handler.close()
