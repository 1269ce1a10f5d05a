"""What a run stores about each of its workloads, so that a reader needs no workload's code."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from orchestrator.core.values import STRICT

# What a key is to its workload. Comparisons pair cases by it.
Role = Literal[
    "work",  # what is computed: cases that differ in it are never paired
    "file",  # the same, but a path whose folder may differ
    "arguments",  # may change the work, so it differs only where nothing else tells cases apart
    "size",  # how much is done in one step
    "source",  # where its inputs come from: may differ in a pair, but is not for us to choose
    "method",  # how the same work is done
    "style",  # a method that reports rank against the others
    "parallelism",  # a method that only several devices have
]
METHODS: tuple[Role, ...] = ("method", "style", "parallelism")
# The unit of a metric that is a share of the most that a card can do.
OF_PEAK = "of peak"
TOKENS = "tokens/s"


class Metric(BaseModel):
    model_config = STRICT

    name: str
    unit: str
    higher_is_better: bool = True
    # Of the report's section, where it is a workload's first metric. Its name unless given.
    title: str | None = None
    # Of its column in tables. Its name and unit unless given.
    heading: str | None = None
    # Whether the table of results leaves it out.
    is_detail: bool = False

    def speed(self, value: float) -> float:
        """A figure that is higher for better hardware, whatever the direction."""
        return value if self.higher_is_better else 1 / value

    def at_speed(self, value: float, factor: float) -> float:
        """What the value would be at `factor` times the speed."""
        return value * self.speed(factor)


class WorkloadSpec(BaseModel):
    model_config = STRICT

    # The first decides when there are enough trials, what is slow, and which side wins.
    metrics: Annotated[tuple[Metric, ...], Field(min_length=1)]
    # A sentence on what its figure is, for reports.
    about: str = ""
    # Of each key that is not simply the work, in the order in which they were declared.
    roles: dict[str, Role] = {}
    # How labels show a key, with {} for its value. Other keys are shown as key=value.
    wording: dict[str, str] = {}
    # What a case's `size` is called.
    size_name: str = "size"
    # Whether users are free to choose the best size, and devices divide it among them.
    size_is_batch: bool = False
    # Whether a step's time is a latency that somebody waits for.
    has_latency: bool = False
    # Whether a GPU that stands idle in its window shows that the host set the figure.
    can_be_host_bound: bool = True
    # Whether a trial puts a server under several levels of load.
    has_levels: bool = False
    # Whether it times one part of the hardware alone, so that acceptance needs a limit for it.
    has_marks: bool = False
    # If it measures links: what each link joins.
    links: Literal["gpus", "nodes"] | None = None

    def keys(self, *roles: Role) -> list[str]:
        return [key for key, role in self.roles.items() if role in roles]


class Label(BaseModel):
    """A workload's part in a case's name. Reports add its devices, and what sets it apart."""

    model_config = STRICT

    # What stands before the mode, such as a model.
    subject: str | None = None
    # Such as `batch 32` or `64 MiB`.
    size: str | None = None
    # Keys that are shown even where all cases agree, since a reader would assume otherwise.
    shown: tuple[str, ...] = ()


class Search(BaseModel):
    """Of a case whose batch is found by trials: what the batch must keep within."""

    model_config = STRICT

    max_latency_ms: float | None = None
    # Of one device.
    memory_mib: int | None = None


class LoadLimits(BaseModel):
    """Of a case with load levels: which of them may give its figure."""

    model_config = STRICT

    # The most that each metric may be.
    limits: dict[str, float]
    # Whether each trial finds its own levels.
    is_searched: bool
