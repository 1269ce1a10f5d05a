"""One search for a batch, which a case shares on all the devices of a kind."""

from collections.abc import Collection
from dataclasses import dataclass, field

from orchestrator.core.workload_spec import Search
from orchestrator.planning.batch_search import Probe, best_batch, next_batch
from orchestrator.records.trial import Trial

# A batch that fitted once may not fit again. It then shrinks by this, and by more each time.
FIRST_BACK_OFF = 0.04


@dataclass(eq=False)
class SearchState:
    limits: Search
    # None until it is found.
    batch: int | None = None
    # The trials that it has had, those before a resume too.
    count: int = 0
    _probes: list[Probe] = field(default_factory=list)
    _back_off: float = FIRST_BACK_OFF

    @property
    def next_batch(self) -> int | None:
        return next_batch(self._probes, self.limits)

    def restore(self, trials: list[Trial], retaken: Collection[str]) -> None:
        """A resumed run keeps the batch that its figures have, or else goes on searching."""
        kept = [trial for trial in trials if trial.sizing and trial.status not in retaken]
        batches = [t.sizing.batch for t in kept if t.sizing and t.purpose == "timing"]
        self.batch = min(batches, default=None)
        for trial in kept:
            if self.batch is None and trial.purpose == "search":
                self.add(trial)
        self.count = max((t.number + 1 for t in trials if t.purpose == "search"), default=0)

    def add(self, trial: Trial) -> None:
        self.count += 1
        self._probes.append(Probe.of(trial))
        if self.next_batch is None:
            self.batch = best_batch(self._probes, self.limits)

    def backs_off_after(self, trial: Trial) -> bool:
        """Shrinks the batch if one of the case's own trials could not hold it."""
        is_current = trial.sizing and trial.sizing.batch == self.batch
        if not (is_current and trial.status == "out_of_memory" and self.batch and self.batch > 1):
            return False
        self.batch = max(1, int(self.batch * (1 - self._back_off)))
        self._back_off = min(0.5, 2 * self._back_off)
        return True
