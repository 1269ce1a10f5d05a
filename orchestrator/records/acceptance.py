"""What is found wrong with hardware."""

from typing import Literal

from pydantic import ConfigDict, Field, computed_field

from orchestrator.records.base import Record
from orchestrator.records.findings import Finding, Part, finding
from orchestrator.records.hardware import Gpu

Retest = Literal["reproduced", "intermittent", "not reproduced", "not measured again"]
Scope = Literal["gpu", "slot", "node", "link", "nodes", "fleet"]
Verdict = Literal["pass", "fail", "incomplete", "not verified"]


class Straggler(Record):
    """A device, node or link that measured slower than its peers."""

    part: Part
    result: str
    # All that show it, where it was found by pooling them.
    results: list[str] = Field([], exclude=True)
    # As a share of its peers' median speed.
    deficit: float
    # Of its retest.
    outcome: Retest
    # What may be the cause.
    findings: list[Finding]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def where(self) -> str:
        return str(self.part)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def causes(self) -> list[str]:
        return [cause.text for cause in self.findings]

    @property
    def is_named(self) -> bool:
        """One that a retest has cleared is not."""
        return self.outcome != "not reproduced"

    def as_fault(self) -> Finding:
        details = "; ".join([*self.causes, self.outcome])
        return finding("straggler", self.part, self.result, deficit=self.deficit, details=details)


class Moment(Record):
    """One interval of a sustained run: the slowest clock and the hottest GPU."""

    seconds: float
    # The first metric, or its reciprocal where lower is better.
    throughput: float
    clock_mhz: float | None
    temperature_c: float | None


class Lag(Record):
    """A card that fell behind the others of a sustained run, at its worst."""

    part: Part
    deficit: float


class Sustained(Record):
    timeline: list[Moment]
    # The throughput that the rest is held against.
    start: float
    # The last tenth of the time against the start: -0.1 is 10% slower.
    change: float
    # The same for the slowest tenth.
    worst: float
    # Whether it is degraded.
    is_fading: bool
    lagging: list[Lag] = []

    @property
    def rank(self) -> tuple[bool, float]:
        """The worst sorts first."""
        return not self.is_fading, self.worst


class Identity(Record):
    """What a vendor needs in order to find a card."""

    node: str
    index: int
    serial: str | None
    uuid: str
    pcie_bus_id: str | None

    @classmethod
    def of(cls, node: str, gpu: Gpu) -> "Identity":
        return cls(node=node, **gpu.model_dump(include=set(cls.model_fields)))

    def __str__(self) -> str:
        serial, bus = self.serial, self.pcie_bus_id
        return ", ".join(
            filter(None, [serial and f"serial {serial}", self.uuid, bus and f"PCI {bus}"])
        )


class Fault(Finding):
    """All that one cause accounts for. Its code and data are those of its most telling symptom."""

    # A `slot` is one place in several nodes.
    scope: Scope
    subject: str
    # What its `part` is made of.
    parts: list[Part] = []
    # As a share of its peers' speed, or of its limit.
    shortfall: float | None = None
    # Its symptoms, with the entries that show them.
    evidence: list[str]
    # The likely one.
    cause: str | None = None
    # Each card in it.
    devices: list[Identity] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def text(self) -> str:
        cause = f" Likely cause: {self.cause}." if self.cause else ""
        return ": ".join([*self.context, f"{self.subject} {'; '.join(self.evidence)}.{cause}"])


class Acceptance(Record):
    # The computed fields are stored too, and are worked out anew when it is read.
    model_config = ConfigDict(extra="ignore")

    # One for each cause.
    faults: list[Fault]
    # What keeps it from passing, though it is no fault of the hardware.
    doubts: list[Finding] = []
    # What is worth knowing, and fails nothing.
    notes: list[Finding] = []
    # Whether each has all its trials and no fault, by a GPU's UUID or else a node's name.
    devices: dict[str, bool] = {}
    # GPUs of the order that were not found.
    absent: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.faults:
            return "fail"
        if any(doubt.code == "run_unfinished" for doubt in self.doubts):
            return "incomplete"
        return "not verified" if self.doubts else "pass"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return self.verdict == "pass"
