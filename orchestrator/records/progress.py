"""How a run tells whoever is watching what it is doing."""

from orchestrator.records.run import PlannedCase
from orchestrator.records.trial import Trial


class Watcher:
    """Ignores everything; override what you want to see."""

    def message(self, text: str) -> None:
        """Something worth keeping on the screen: an installation, a wait, a lost node."""

    def logged(self, line: str) -> None:
        """Each line of the run's log, messages too."""

    def planned(self, cases: list[PlannedCase]) -> None: ...

    def finished(self, trial: Trial) -> None: ...

    def progress(self, running: list[str], done: int, total: int, left: float | None) -> None:
        """The ids of the running cases, trial counts, and an estimate of the seconds left."""
