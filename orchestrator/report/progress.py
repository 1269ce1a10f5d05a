"""Shows a run's progress on stderr: a live display on a terminal, plain lines elsewhere."""

import contextlib
import sys
import time
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from orchestrator.records.progress import Watcher
from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Trial
from orchestrator.report import words
from orchestrator.report.names import labels
from orchestrator.report.safe import printable

MAX_RUNNING_SHOWN = 8


class PlainProgress(Watcher):
    def __init__(self) -> None:
        self._cases: dict[str, PlannedCase] = {}
        self._labels, self._has_several_places = labels([]), False
        self._unsaid: list[str] = []

    def message(self, text: str) -> None:
        self._show(text)

    def _show(self, *lines: str) -> None:
        print(
            "".join(f"{printable(line)}\n" for line in lines), end="", file=sys.stderr, flush=True
        )

    def planned(self, cases: list[PlannedCase]) -> None:
        planned = [case for case in cases if case.status == "planned"]
        self._cases, self._labels = {case.id: case for case in planned}, labels(planned)
        planned = [case for case in planned if not case.is_spare]
        places = {words.where(case) for case in planned}
        self._has_several_places = len(places) > 1
        if planned:
            place = min(places) if len(places) == 1 else words.plural(len(places), "place")
            self._show(f"Measuring {words.plural(len(planned), 'case')} on {place}.")

    def finished(self, trial: Trial) -> None:
        self._unsaid.append(self._describe(trial))

    def progress(self, running: list[str], done: int, total: int, left: float | None) -> None:
        estimate = f", about {words.duration(left)} left" if left and running else ""
        if self._unsaid:
            self._show(*(f"[{done}/{total}{estimate}] {line}" for line in self._unsaid))
        self._unsaid.clear()

    def _label(self, case_id: str) -> str:
        place = f" on {words.where(self._cases[case_id])}" if self._has_several_places else ""
        return self._labels[case_id] + place

    def _describe(self, trial: Trial) -> str:
        if trial.status != "ok":
            outcome = f"{trial.status.replace('_', ' ')}: {trial.reason}"
        elif trial.values:
            metric = self._cases[trial.case_id].metric
            outcome = f"{words.figure(trial.values[metric.name])} {metric.unit}"
        else:
            outcome = "profiled"
        disturbed = f" (disturbed: {trial.disturbed.text})" if trial.disturbed else ""
        return f"{self._label(trial.case_id)}: {outcome}{disturbed}"


class VerboseProgress(PlainProgress):
    """Shows the run's log, which has the messages too."""

    def logged(self, line: str) -> None:
        self._show(line)

    def message(self, text: str) -> None:
        pass


class LiveProgress(PlainProgress):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self._began = time.monotonic()
        self._running: list[str] = []
        self._done, self._total = 0, 0
        self._ends: float | None = None
        self._latest = ""

    def _show(self, *lines: str) -> None:
        self._console.print(Text("\n".join(map(printable, lines))), soft_wrap=True)

    def finished(self, trial: Trial) -> None:
        if trial.status == "ok":
            self._latest = printable(self._describe(trial))
        else:
            self.message(self._describe(trial))

    def progress(self, running: list[str], done: int, total: int, left: float | None) -> None:
        self._running, self._done, self._total = running, done, total
        self._ends = None if left is None else time.monotonic() + left

    def __rich__(self) -> RenderableType:
        now = time.monotonic()
        spent = words.duration(now - self._began)
        if not self._total:
            return Text(f"Getting ready, {spent}", style="dim")
        left = f", about {words.duration(max(1, self._ends - now))} left" if self._ends else ""
        head = Table.grid(padding=(0, 1))
        head.add_row(
            ProgressBar(self._total, self._done, width=24),
            f"{self._done}/{self._total} trials, {spent} spent{left}",
        )
        lines = [f"running  {self._label(case)}" for case in self._running[:MAX_RUNNING_SHOWN]]
        if len(self._running) > MAX_RUNNING_SHOWN:
            lines.append(f"         and {len(self._running) - MAX_RUNNING_SHOWN} more")
        if self._latest:
            lines.append(f"latest   {self._latest}")
        return Group(
            head, *(Text(line, "dim", no_wrap=True, overflow="ellipsis") for line in lines)
        )


@contextlib.contextmanager
def showing_progress(verbose: bool) -> Iterator[Watcher]:
    if verbose:
        yield VerboseProgress()
        return
    console = Console(stderr=True, highlight=False)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield PlainProgress()
        return
    watcher = LiveProgress(console)
    # Once a second: drawing takes CPU time from the trial.
    with Live(watcher, console=console, refresh_per_second=1, transient=True):
        yield watcher
