"""Where `--output` may write, and writing there."""

import functools
import operator
import os
from pathlib import Path

from orchestrator.atomic import write_atomically
from orchestrator.errors import InputError

_INPUT_ENDINGS = (".yaml", ".yml", ".py", "-symbol.json", ".params", ".pt", ".pth", ".safetensors")


class Output:
    """It is checked before any work is done. With no path, it is standard output."""

    def __init__(self, path: Path | None, runs: list[Path], *inputs: Path | None) -> None:
        self._runs = runs
        self._given, self._path = path, path and _destination(path)
        if self._path and (what := _what_would_be_lost(self._path, inputs)):
            raise InputError(f"{path} is {what}. Choose another --output.")

    def write(self, text: str) -> None:
        if self._path is None:
            print(text, end="", flush=True)
            return
        try:
            if _is_stream(self._path):
                self._path.write_text(text, encoding="utf-8")
            else:
                write_atomically(self._path, text.encode(), self._mode())
        except OSError as error:
            raise InputError(f"{self._given}: {error.strerror}. Choose another --output.") from None

    def _mode(self) -> int:
        """The report of a private run is private."""
        from orchestrator.spec.sources import shared_as

        return functools.reduce(operator.and_, (shared_as(run / "run.json") for run in self._runs))


def _run_around(path: Path) -> Path | None:
    return next(
        (parent for parent in path.parents[:3] if os.path.lexists(parent / "run.json")), None
    )


def _destination(path: Path) -> Path:
    """The user's own links are followed. Those in a run folder may be anyone's, and are not."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (Path's keeps the dots)
    if run := _run_around(path):
        inside = path.relative_to(run)
        if any((run / folder).is_symlink() for folder in inside.parents[:-1]):
            raise InputError(f"{path} is behind a link in a run folder. Choose another --output.")
        return run.resolve() / inside
    return path if _is_stream(path) else Path(os.path.realpath(path))


def _is_stream(path: Path) -> bool:
    """Such as /dev/stdout, which cannot be replaced."""
    if _run_around(path):
        return False
    return (path.parts[1:2] == ("dev",) and path.parts[2:3] != ("shm",)) or path.is_fifo()


def _what_would_be_lost(path: Path, inputs: tuple[Path | None, ...]) -> str | None:
    from orchestrator.records.folder import RECORDS

    if (run := _run_around(path)) and path.relative_to(run).parts[0] in RECORDS:
        return "part of a run"
    if _is_stream(path) or not path.is_file() or path.is_symlink():
        return None
    if any(file and file.exists() and path.samefile(file) for file in inputs):
        return "the price file or the demand"
    if path.name.lower().endswith(_INPUT_ENDINGS) or _is_job_or_prices(path):
        return "a job, a model or a price file"
    return None


def _is_job_or_prices(path: Path) -> bool:
    from orchestrator.report.spreadsheet import is_spreadsheet
    from orchestrator.spec import document
    from orchestrator.spec.prices import load_prices

    try:
        if path.suffix.lower() == ".csv":
            return bool(load_prices(path)) and not is_spreadsheet(path)
        root = document.read(path)
    except InputError:
        return False
    return isinstance(root.value, dict) and bool(root.value.keys() & {"benchmarks", "hardware"})
