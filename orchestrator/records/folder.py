"""The run folder. `trials.jsonl` is the source of truth; reports are made from it."""

import codecs
import contextlib
import fcntl
import os
import re
from collections import deque
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.errors import InputError
from orchestrator.records.base import FORMAT, first_problem
from orchestrator.records.run import Run
from orchestrator.records.stored_trials import StoredTrials
from orchestrator.records.trial import Trial
from orchestrator.spec.load import LoadedJob

_OWN_NAMES = (
    *("run.json", "trials.jsonl", "job.yaml", "report.json", "report.html"),
    *("logs", "models", "traces"),
)


class _Formatted(BaseModel):
    format: int = FORMAT


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    @classmethod
    def unused(cls, name: str, now: datetime) -> "RunFolder":
        safe = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:50] or "run"
        return cls(Path("runs", f"{safe}-{now:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"))

    def check_free(self) -> None:
        """Raises unless a run can be written here with nothing overwritten."""
        for name in _OWN_NAMES:
            if os.path.lexists(self.path / name):
                held = "a run" if name == "run.json" else f"a {name}, which a run would overwrite"
                raise InputError(f"{self.path} already holds {held}. Choose another --out.")
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.lexists(path))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{nearest} is not a folder you can write in. Choose another --out.")

    @contextlib.contextmanager
    def create(self, run: Run, job: LoadedJob) -> Iterator[None]:
        self.check_free()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            (self.path / "trials.jsonl").touch(exist_ok=False)
        except FileExistsError:
            raise InputError(f"another run has taken {self.path}. Choose another --out.") from None
        with self.writing():
            (self.path / "logs").mkdir()
            self.write("job.yaml", job.resolved())
            for source in job.models.values():
                source.write(self.path / "models")
            self.write_run(run)
            yield

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """One process at a time. The lock ends with its process."""
        if not (self.path / "trials.jsonl").is_file():
            raise InputError(f"{self.path} is not a run folder: it has no trials.jsonl.")
        with (self.path / "trials.jsonl").open("r+b") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another process is writing {self.path}. Wait, or stop it."
                ) from None
            yield

    def mend(self) -> None:
        """Ends the last line if it is a whole trial, and drops it if it was cut off."""
        if line := self._unended_line():
            with (self.path / "trials.jsonl").open("r+b") as file:
                file.seek(-len(line), os.SEEK_END)
                with contextlib.suppress(ValidationError):
                    Trial.model_validate_json(line)
                    file.write(line + b"\n")
                file.truncate()

    def _unended_line(self) -> bytes:
        with (self.path / "trials.jsonl").open("rb") as file:
            last = b"".join(deque(file, maxlen=1))
        return b"" if last.endswith(b"\n") else last

    def write(self, name: str, text: str) -> str:
        """Whole or not at all. Returns the name."""
        path = self.path / name
        path.parent.mkdir(exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
        return name

    def write_run(self, run: Run) -> None:
        self.write("run.json", run.model_dump_json(indent=1) + "\n")

    def append(self, trial: Trial) -> None:
        """From here on it outlives this process; after `sync`, a power cut too."""
        with (self.path / "trials.jsonl").open("ab") as file:
            file.write(trial.model_dump_json().encode() + b"\n")

    def sync(self) -> None:
        with (self.path / "trials.jsonl").open("ab") as file:
            os.fsync(file.fileno())

    def read_run(self) -> Run:
        path = self.path / "run.json"
        try:
            content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        except OSError:
            raise InputError(f"{self.path} is not a run folder: it has no run.json.") from None
        try:
            if (found := _Formatted.model_validate_json(content).format) != FORMAT:
                raise InputError(
                    f"{path} has format {found}, and this release reads format {FORMAT}. "
                    "Upgrade orchestrate."
                )
            return Run.model_validate_json(content)
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged: {first_problem(error)}. Copy the run again."
            ) from None

    def read_trials(self, run: Run, may_be_torn: bool = False) -> StoredTrials:
        unfinished = run.ending in (None, "interrupted")
        return StoredTrials(self.path / "trials.jsonl", run, may_be_torn or unfinished)
