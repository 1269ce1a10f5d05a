"""What is found wrong with hardware."""

from typing import Literal

from orchestrator.records.base import Record


class Suspect(Record):
    """A device, node or link that measured slower than its peers."""

    where: str
    result: str
    # As a share of its peers' median.
    deficit: float
    outcome: Literal["reproduced", "not reproduced", "not measured again"]
    causes: list[str]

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
    # The last fifth's throughput against the first fifth's: -0.1 is a tenth slower.
    change: float
    is_fading: bool


class Fault(Record):
    text: str
    # The result that it is about, if any.
    result: str | None = None


class Acceptance(Record):
    passed: bool
    faults: list[Fault]
