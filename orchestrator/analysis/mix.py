"""How much there is of each piece of work, measured in the baseline's time."""

import math
from collections.abc import Mapping
from typing import Literal

from orchestrator.analysis.sides import Side
from orchestrator.analysis.speedup import device_time
from orchestrator.analysis.weights import Weighting, differ, divided, job_weights, summed
from orchestrator.analysis.work import Choice, Work, work_key


class Mix:
    """`rates` are of each entry's first metric. Without them, the work fills `devices`."""

    def __init__(
        self, work: Work, weighting: Weighting, devices: float, rates: Mapping[str, float]
    ) -> None:
        self.work, self.devices, self.rates = work, devices, dict(rates)
        self.is_from_rates = bool(rates)
        self.source: Literal["job", "given", "rates"] = "given" if weighting.given else "job"
        pieces, choices = work.pieces, work.choices(work.baseline)
        # For each piece, the side and the figure that its time is taken from.
        self.references = [self._reference(index, choice) for index, choice in enumerate(choices)]
        self._of_the_job: dict[str, float] = {}
        for piece in pieces:
            self._of_the_job.setdefault(piece.entry, piece.weight)
        # Each piece's share of its entry, and each entry's of the whole.
        self.fractions = divided([(piece.entry, work_key(piece.example)) for piece in pieces])
        self.weights = weighting.shares(self._of_the_job)
        if rates:
            self._follow_rates()
        self.shares = [
            self.weights[piece.entry] * fraction
            for piece, fraction in zip(pieces, self.fractions, strict=True)
        ]
        wanted = [(p, c) for p, c, share in zip(pieces, choices, self.shares, strict=True) if share]
        self.baseline_not_run = [p.gap(c.not_run) for p, c in wanted if c.not_run]
        self.baseline_gaps = [p.gap(c.cannot or c.not_run or "") for p, c in wanted if not c.best]

    def _reference(self, index: int, of_baseline: Choice) -> tuple[str, Choice]:
        """Where the baseline has no figure, the slowest side that has one stands in for it."""
        able = [
            (device_time(choice.best), side.name, choice)
            for side in (() if of_baseline.best else self.work.sides)
            if (choice := self.work.choices(side)[index]).best
        ]
        return max(able)[1:] if able else (self.work.baseline.name, of_baseline)

    def time_of(self, index: int) -> float:
        """Of one unit of a piece's work. It is 1 where no side has a figure."""
        best = self.references[index][1].best
        return device_time(best) if best else 1

    def _follow_rates(self) -> None:
        entries = [piece.entry for piece in self.work.pieces]
        times = [fraction * self.time_of(index) for index, fraction in enumerate(self.fractions)]
        totals = dict.fromkeys(entries, 0.0)
        for entry, time in zip(entries, times, strict=True):
            totals[entry] += time
        busy = [(entry, self.rates.get(entry, 0) * time) for entry, time in totals.items()]
        self.fractions = [time / totals[entry] for entry, time in zip(entries, times, strict=True)]
        self.devices = math.fsum(devices for _, devices in busy)
        self.weights, self.source = summed(busy), "rates"

    def ignores_weights_of(self, side: Side) -> bool:
        """Whether its job has other weights than those in use."""
        return self.source == "job" and differ(self._of_the_job, job_weights(side.results))
