"""Reads `trials.jsonl` one case at a time, so that a run of any size fits in memory."""

from codecs import BOM_UTF8
from pathlib import Path

from pydantic import BaseModel, ValidationError

from orchestrator.errors import InputError
from orchestrator.records.base import first_problem
from orchestrator.records.run import Run
from orchestrator.records.trial import Trial


class _Owned(BaseModel):
    case_id: str


class StoredTrials:
    def __init__(self, path: Path, run: Run, may_be_torn: bool) -> None:
        """Where it may be torn, a last line with no end was cut off."""
        if not path.is_file():
            raise InputError(f"{path} is missing. Copy the whole run folder.")
        self._path, self._batches = path, {one.id: one.case.global_batch_size for one in run.cases}
        # By case: each of its lines' number and start.
        self._lines: dict[str, list[tuple[int, int]]] = {name: [] for name in self._batches}
        self.count = start = 0
        with path.open("rb") as file:
            for line in file:
                self.count += 1
                try:
                    case = _Owned.model_validate_json(line.removeprefix(BOM_UTF8)).case_id
                except ValidationError as error:
                    if line.strip() and (line.endswith(b"\n") or not may_be_torn):
                        raise self._damaged(self.count, first_problem(error)) from None
                else:
                    if case not in self._lines:
                        raise InputError(
                            f"{path}:{self.count} is from another run. Delete the line."
                        )
                    self._lines[case].append((self.count, start))
                start += len(line)

    def of(self, case_id: str) -> list[Trial]:
        """Each attempt once."""
        found: dict[tuple[str, int], Trial] = {}
        with self._path.open("rb") as file:
            for number, start in self._lines[case_id]:
                file.seek(start)
                try:
                    trial = Trial.model_validate_json(file.readline().removeprefix(BOM_UTF8))
                except ValidationError as error:
                    raise self._damaged(number, first_problem(error)) from None
                timing = trial.timing
                if timing and timing.samples != timing.steps * (self._batches[case_id] or 0):
                    raise self._damaged(number, "its samples do not add up")
                found.setdefault((trial.id, trial.attempt), trial)
        return list(found.values())

    def _damaged(self, number: int, cause: str) -> InputError:
        return InputError(
            f"{self._path}:{number} is damaged: {cause}. "
            "Copy the run again, or delete the line to do without that trial."
        )
