"""A run as `run.json` holds it: what was planned, on what, and how it ended."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field, model_validator

from orchestrator.records.base import FORMAT, Id, NotNegative, Record, Whole
from orchestrator.records.hardware import Node
from orchestrator.records.kinds import Traits
from orchestrator.records.trial import RuntimeName
from orchestrator.spec.case import BATCH_KEYS, Case
from orchestrator.spec.expect import Expect
from orchestrator.spec.job import Isolation, Placement, TrialMeasure
from orchestrator.spec.values import Count

Ending = Literal["complete", "budget", "incomplete", "interrupted"]
# The endings of a run that did all that its job asked for.
FINISHED = ("complete", "budget")


class PlannedCase(Record):
    """A case on one kind of hardware, node or device: what becomes one result."""

    id: Id
    case: Case
    measure: TrialMeasure
    # None where the cluster has no hardware of the sort that the case asks for.
    hardware: str | None
    node: str | None = None
    gpus: list[Whole] | None = None
    weight: NotNegative = 1
    required: bool = False
    min_throughput: NotNegative | None = None
    # Of the network that gave the reference run's figure.
    reference_parameters: Whole | None = None
    # Whether the job asked for all of a node's devices, however many that is.
    whole_node: bool = False
    status: Literal["planned", "skipped"]
    reason: str | None

    def family(self) -> str:
        """Equal for cases that differ only in batch size, on the same hardware."""
        case = self.case.key(*BATCH_KEYS)
        return f"{self.hardware} {self.node} {self.gpus} {case}"


class Software(Record):
    """What the cases of one environment run in, on one kind of hardware."""

    hardware: str
    # A pinned environment's name, or a job's own image.
    name: str
    is_image: bool
    runtime: RuntimeName
    identity: str | None = None


class StoredFile(Record):
    path: str
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Run(Record):
    format: int = FORMAT
    # Each of its trials has it too. The first release wrote none.
    id: str | None = None
    name: str
    version: str
    started: AwareDatetime
    ended: datetime | None = None
    # None while it runs, and for ever if it was killed.
    ending: Ending | None = None
    out_of_budget: bool = False
    # When it ended: the attempts that its log should hold, and the trials that each case with
    # `repeats: auto` wanted, by the case's id.
    attempts: Whole = 0
    trials_wanted: dict[str, Count] = {}
    seed: Whole
    placement: Placement
    isolation: Isolation
    expect: Expect | None = None
    only_gpus: list[str] | None = None
    nodes: list[Node]
    kinds: dict[str, Traits]
    software: list[Software] = []
    # By the text that names each in a case.
    models: dict[str, StoredFile] = {}
    weights: dict[str, StoredFile] = {}
    data_folders: dict[str, str] = {}
    data_hashes: dict[str, str] = {}
    # Why: by node, and by the id of each case that had nowhere else to run.
    set_aside: dict[str, str] = {}
    stranded: dict[str, str] = {}
    cases: list[PlannedCase]

    @property
    def identity(self) -> str:
        """Equal for copies of one run, however far each has got."""
        return f"{self.started.isoformat()} {self.seed}"

    @model_validator(mode="after")
    def _hangs_together(self) -> "Run":
        if len({case.id for case in self.cases}) < len(self.cases):
            raise ValueError("a case stands twice")
        if not self.nodes or any(
            one.hardware and one.hardware not in self.kinds for one in self.cases
        ):
            raise ValueError("a case's hardware is not described")
        return self
