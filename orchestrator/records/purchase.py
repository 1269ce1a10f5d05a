"""The offers of a comparison with prices, and the decision between them."""

from typing import Literal

from orchestrator.records.base import Record
from orchestrator.records.estimate import Estimate, MetricEstimate
from orchestrator.spec.amounts import Per
from orchestrator.spec.price import Terms

Outcome = Literal["recommended", "tie", "too_noisy", "not_measured", "none_eligible"]


class Gap(Record):
    """A piece of work that a side cannot do, or has not been measured on."""

    entry: str
    # The entry's name, and which of its models or modes if it has several.
    work: str
    reason: str


class Way(Record):
    """How an offer does one piece of the work."""

    entry: str
    # The id of its result in the report.
    result: str
    # The piece's share of the baseline's time.
    share: float
    # The offer's device time for it, over the baseline's.
    relative_time: float
    batch_size: int | None
    precision: str | None
    devices: int
    metric: MetricEstimate
    host_bound: bool


class YearlyCosts(Record):
    """None is a cost that the price file does not give."""

    # The price less the resale value, spread over the lifetime.
    hardware: float | None
    rent: float | None
    electricity: float | None
    support: float | None
    hosting: float | None


class Quote(Record):
    """What the price file says of an offer, with its defaults filled in."""

    terms: Terms
    amount: float
    period: Literal["hour", "month"] | None
    per: Per
    server_size: int | None
    # How many devices or servers are owned, if the file says.
    owned: int | None
    lifetime_years: float
    utilisation: float
    # For the same unit as the amount. Support and hosting are for a year.
    support: float | None
    hosting: float | None
    resale: float | None
    electricity: float | None
    host_watts: float | None
    pue: float
    note: str | None


class Offer(Record):
    """Its figures are for the demand, or without one for the work of one baseline device."""

    name: str
    hardware: str
    # None if that depends on something that was not measured.
    eligible: bool | None
    # With `servers`, `purchase` and `kw`: what to order.
    devices: int | float | None = None
    # Null where their size is unknown.
    servers: int | float | None = None
    purchase: float | None = None
    kw: float | None = None
    yearly_cost: Estimate | None = None
    # The parts of `yearly_cost`.
    costs: YearlyCosts | None = None
    # Its yearly cost over that of the cheapest offer.
    relative_cost: Estimate | None = None
    # Null if it never pays back.
    payback_years: float | None = None
    # The amount at which it costs as much as the cheapest of the others.
    break_even: float | None = None
    # Below this utilisation, the cheapest on-demand rent costs less.
    break_even_utilisation: float | None = None
    # Work that is beyond it.
    cannot: list[Gap]
    # Work that it was not measured on.
    not_run: list[Gap]
    # The limits of the demand that it breaks.
    ruled_out: list[str] = []
    # The figures that it has no measurement for.
    unknown: list[str] = []
    # Whether some of its work was measured on only one card, set of cards or machine.
    single: Literal["card", "set of cards", "machine"] | None
    quote: Quote
    # How it does each piece of the work.
    ways: list[Way]


class MixChange(Record):
    """If the entry had this share, and the others kept their proportions, the offer would lead."""

    entry: str
    share: float
    offer: str


class Purchase(Record):
    outcome: Outcome
    # The recommendation in words.
    sentence: str = ""
    currency: str
    baseline: str
    device: str
    # The offers that the first is not clearly cheaper than.
    close: list[str]
    # Why the outcome is `not_measured`.
    depends_on: list[str]
    # By entry: its share of the baseline's time.
    weights: dict[str, float]
    weights_from: Literal["job", "given", "rates"]
    # Runs whose job has other weights, which are not used.
    other_weights: list[str]
    # How many of the baseline's devices the work keeps busy.
    baseline_devices: float
    # For what share of the time.
    utilisation: float
    # Whether a demand was given.
    is_sized: bool
    rates: dict[str, float]
    limits: dict[str, float]
    payback_against: str | None
    on_demand_offer: str | None
    mix_changes: list[MixChange]
    baseline_gaps: list[Gap]
    # Work that no side could be asked to do.
    left_out: list[Gap]
    # Hardware that was measured and has no offer.
    unpriced: list[str]
    # Of the price file, as are `unused_columns`.
    unused_rows: list[str]
    unused_columns: list[str]
