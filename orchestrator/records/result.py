"""Results, and the report that holds them: the content of `report.json`."""

from datetime import datetime
from typing import Literal

from pydantic import computed_field

from orchestrator.records.acceptance import Acceptance, Suspect, Sustained
from orchestrator.records.base import FORMAT, Record
from orchestrator.records.hardware import Node
from orchestrator.records.kinds import Traits
from orchestrator.records.run import FINISHED, Ending
from orchestrator.records.trial import ERRORS, Epoch, Latency, Operator, RuntimeName
from orchestrator.spec.case import Case, Dtype
from orchestrator.spec.job import TrialMeasure

ResultStatus = Literal["ok", "skipped", "out_of_memory", "timeout", "failed"]


class Estimate(Record):
    """A mean and its 95% interval, which one trial cannot give."""

    mean: float
    low: float | None = None
    high: float | None = None

    @property
    def spread(self) -> float | None:
        """How far the interval reaches above the mean, as a share of it."""
        return None if self.high is None else self.high / self.mean - 1

    def is_within(self, tolerance: float) -> bool:
        """Whether half of the interval's width is at most this share of the mean."""
        if self.low is None or self.high is None:
            return False
        return (self.high - self.low) / 2 <= tolerance * self.mean

    def times(self, factor: float) -> "Estimate":
        return Estimate(**{key: value and value * factor for key, value in self})


class Scaling(Record):
    kind: Literal["weak", "strong"]
    # Throughput over that of as many single devices.
    efficiency: Estimate


class GpuUse(Record):
    """Over the timed windows. Power is that of all the case's GPUs; the rest is per GPU."""

    power_w: float | None
    joules_per_sample: float | None
    clock_mhz: float | None
    temperature_c: float | None
    utilisation: float | None
    memory_mib: float | None
    throttled: dict[str, float] | None


class Result(Record):
    id: str
    case: Case
    measure: TrialMeasure
    hardware: str | None
    node: str | None
    gpus: list[int] | None
    # Set where several runs are shown side by side.
    run: str | None = None
    weight: float
    required: bool
    min_throughput: float | None = None
    reference_parameters: int | None = None
    whole_node: bool
    runtime: RuntimeName | None = None
    conditions: dict[str, str] = {}
    status: ResultStatus
    reason: str | None = None
    log: str | None = None
    trials: int = 0
    # How many different devices, or groups of devices, the trials ran on.
    targets: int = 0
    missing_trials: int = 0
    # Whether its trials were forked, from parents that other cases' trials shared.
    forked: bool = False
    # GPUs of its model in a node that it ran on.
    server_size: int = 1
    within_tolerance: bool | None = None
    shortfall: str | None = None
    notes: list[str] = []
    # Those of the notes that tell of failed attempts and of GPU errors.
    mishaps: list[str] = []
    parameters: int | None = None
    precision: Dtype | None = None
    input_shapes: list[list[int]] | None = None
    output_shapes: list[list[int]] | None = None
    throughput: Estimate | None = None
    # In GB/s, of a case that only moves data.
    bandwidth: Estimate | None = None
    # Each trial's throughput or bandwidth, by the devices that it ran on.
    trial_speeds: dict[str, list[float]] = {}
    retest_speeds: list[float] = []
    sustained: Sustained | None = None
    tokens_per_sample: int | None = None
    compile_seconds: float | None = None
    peak_memory_mib: float | None = None
    scaling: list[Scaling] | None = None
    telemetry: GpuUse | None = None
    disturbed: bool = False
    # Devices, as `trial_speeds` names them, on which every attempt was disturbed and left out.
    left_out: list[str] = []
    ms_per_sample: float | None = None
    seconds_per_step: float | None = None
    latency_ms: Latency | None = None
    data_wait_share: float | None = None
    epochs: list[Epoch] | None = None
    operators: list[Operator] | None = None
    profile_steps: int | None = None
    trace: str | None = None
    # Of a case that ran out of memory: the largest global batch that fitted.
    largest_batch: int | None = None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tokens_per_second(self) -> Estimate | None:
        tokens = self.tokens_per_sample
        return self.throughput.times(tokens) if self.throughput and tokens else None

    @property
    def speed(self) -> Estimate | None:
        return self.throughput or self.bandwidth


class NodeSoftware(Record):
    """One set of conditions that trials ran under."""

    node: str
    runtime: RuntimeName
    environment: str
    driver: str | None
    versions: dict[str, str]


class Origin(Record):
    """One of the runs behind a report, as it was before any merging."""

    identity: str
    ending: Ending | None
    # False if the run's own exit code was not 0.
    succeeded: bool = True
    # By name: how many GPUs, or nodes with that CPU, the run could use to its end.
    devices: dict[str, int]


class Report(Record):
    format: int = FORMAT
    name: str
    version: str
    started: datetime
    ending: Ending | None
    runs: list[str] = []
    # In the order of `runs`, or the one run's.
    origins: list[Origin]
    nodes: list[Node]
    kinds: dict[str, Traits]
    set_aside: dict[str, str]
    environments: list[NodeSoftware]
    acceptance: Acceptance | None = None
    suspects: list[Suspect] = []
    results: list[Result]

    @property
    def succeeded(self) -> bool:
        """Whether the work was done. Skips and out-of-memory are findings, unless they are all."""
        on_gpus = [result for result in self.results if result.case.device == "gpu"]
        has_gpus = any(node.gpus or node.gpu_problem for node in self.nodes)
        expected = on_gpus if has_gpus and on_gpus else self.results
        return (
            self.ending in FINISHED
            and all(origin.succeeded for origin in self.origins)
            and any(result.status == "ok" for result in expected)
            and not any(result.status in ERRORS for result in self.results)
            and (self.acceptance is None or self.acceptance.passed)
        )
