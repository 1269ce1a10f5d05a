"""Reads `trials.jsonl` one case at a time, so that a run of any size fits in memory."""

import json
import os
from array import array
from codecs import BOM_UTF8
from pathlib import Path
from typing import Literal

import msgspec

from orchestrator.errors import InputError
from orchestrator.records.base import first_problem
from orchestrator.records.migration import DAMAGE, trial_from_format_1
from orchestrator.records.run import Run
from orchestrator.records.trial import Trial

MAX_LINE_BYTES = 20 * 10**6


class _Owned(msgspec.Struct):
    """The rest of the line is passed over."""

    case_id: str
    run: str | None = None
    # Format 1 did not say.
    format: Literal[1, 2] = 1


_owner_of = msgspec.json.Decoder(_Owned).decode


class StoredTrials:
    def __init__(self, path: Path, run: Run, may_be_torn: bool) -> None:
        """Where it may be torn, a last line with no end was cut off."""
        self._path, self._cases = str(path), {planned.id: planned for planned in run.cases}
        self._nodes = {node.name for node in run.nodes}
        # Where each line starts, and the numbers of each case's lines.
        self._starts = array("q", [0])
        self._lines: dict[str, list[int]] = {name: [] for name in self._cases}
        self._format_1: set[int] = set()
        self.count = 0
        with path.open("rb", buffering=2**20) as file:
            while line := file.readline(MAX_LINE_BYTES):
                self.count += 1
                if len(line) == MAX_LINE_BYTES:
                    raise self._damaged(self.count, f"it is over {MAX_LINE_BYTES:,} bytes long")
                try:
                    owner = _owner_of(line.removeprefix(BOM_UTF8))
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    if line.strip() and (line.endswith(b"\n") or not may_be_torn):
                        raise self._damaged(self.count, first_problem(error)) from None
                else:
                    if owner.run != run.id or owner.case_id not in self._lines:
                        raise self._foreign(self.count)
                    self._lines[owner.case_id].append(self.count)
                    if owner.format == 1:
                        self._format_1.add(self.count)
                self._starts.append(self._starts[-1] + len(line))

    def of(self, case_id: str) -> list[Trial]:
        """Each attempt once."""
        attempts: dict[tuple[str, int], tuple[int, Trial]] = {}
        for number in self._lines[case_id]:
            trial = self._parsed(number, self._line(number), case_id)
            for allocation in trial.allocations:
                if allocation.node not in self._nodes:
                    raise self._foreign(number)
            first_number, first = attempts.setdefault((trial.id, trial.attempt), (number, trial))
            if first is not trial and first != trial:
                raise InputError(
                    f"{self._path}:{first_number} and line {number} give one trial different "
                    "figures, so one is from another run. Delete that one."
                )
        return [trial for _, trial in attempts.values()]

    def _line(self, number: int) -> bytes:
        """The file is not kept open, since a report may be of a thousand runs."""
        start, file = self._starts[number - 1], os.open(self._path, os.O_RDONLY)
        try:
            return os.pread(file, self._starts[number] - start, start).removeprefix(BOM_UTF8)
        finally:
            os.close(file)

    def _parsed(self, number: int, line: bytes, case_id: str) -> Trial:
        """A resumed run of format 1 has lines of both formats."""
        planned = self._cases[case_id]
        try:
            if number in self._format_1:
                return trial_from_format_1(json.loads(line), planned)
            trial = Trial.model_validate_json(line)
        except DAMAGE as error:
            raise self._damaged(number, first_problem(error)) from None
        if trial.timing and not trial.setup:
            raise self._damaged(number, "it has no setup")
        if trial.timing and trial.values.get(planned.metric.name, 0) <= 1e-15:
            raise self._damaged(number, f"it has no {planned.metric.name}")
        size = trial.sizing.size if trial.sizing else planned.size
        if trial.timing and planned.workload.size_is_batch and trial.timing.work != size:
            raise self._damaged(number, "its samples do not add up")
        return trial

    def includes(self, other: "StoredTrials") -> bool:
        """Whether it has every attempt of another copy of its run."""
        if self._lines.keys() != other._lines.keys():
            return False
        for case_id in self._lines:
            attempts = {(trial.id, trial.attempt): trial for trial in self.of(case_id)}
            if any(attempts.get((trial.id, trial.attempt)) != trial for trial in other.of(case_id)):
                return False
        return True

    def _foreign(self, number: int) -> InputError:
        return InputError(f"{self._path}:{number} is from another run. Delete the line.")

    def _damaged(self, number: int, cause: str) -> InputError:
        return InputError(
            f"{self._path}:{number} is damaged: {cause}. "
            "Copy the run again, or delete the line and resume the run."
        )
