"""What is found wrong with hardware."""

from typing import Literal

from orchestrator.records.base import Record


class Suspect(Record):
    """A device, node or link that measured slower than its peers."""

    where: str
    result: str
    # As a share of its peers' median.
    deficit: float
    outcome: Literal["reproduced", "intermittent", "not reproduced", "not measured again"]
    causes: list[str]

    @property
    def is_named(self) -> bool:
        """One that a retest has cleared is not."""
        return self.outcome != "not reproduced"

    def __str__(self) -> str:
        return "; ".join(
            [f"{self.where} is {self.deficit:.0%} below its peers", *self.causes, self.outcome]
        )


class Moment(Record):
    """One stretch of a sustained run: the slowest clock and the hottest GPU."""

    seconds: float
    throughput: float
    clock_mhz: float | None
    temperature_c: float | None


class Sustained(Record):
    timeline: list[Moment]
    # The throughput that the rest is held against.
    start: float
    # The last tenth of the time, and the slowest, against the start: -0.1 is 10% slower.
    change: float
    worst: float
    is_fading: bool


class Fault(Record):
    text: str
    # The result that it is about, if any.
    result: str | None = None


class Acceptance(Record):
    passed: bool
    faults: list[Fault]
