"""One offer's price: its keys, and what it is a price for."""

import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, PlainValidator

from orchestrator.core import values
from orchestrator.spec.amounts import Per, amount, portion, positive_amount, split_basis
from orchestrator.spec.expect import Gigabytes, Watts

Terms = Literal["purchase", "owned", "on_demand", "committed"]
AMOUNT_KEYS = ("price", "hourly", "monthly")
HOURS_A_YEAR = 8760
_PERIODS_A_YEAR = {None: 1, "year": 1, "month": 12, "hour": HOURS_A_YEAR}
COMMITTED = re.compile(r"commit|reserv|contract|savings plan|\d ?-?(y|mo)", re.IGNORECASE)
ON_DEMAND = re.compile(
    r"on.?demand|spot|pay.as.you.go|payg|none"
    r"|\b(no|not|non|un|without)[- ]?(commit|reserv|contract)",
    re.IGNORECASE,
)


class Charge(NamedTuple):
    """An amount, or a share of the price."""

    amount: float = 0
    share: float = 0
    # None is the same as the price.
    per: Per | None = None


def _charge(value: Any, is_yearly: bool) -> Charge:
    text, basis = split_basis(value)
    if basis.rest or (basis.period and not is_yearly):
        example = "4000/year, 350/month" if is_yearly else "4000"
        raise ValueError(f"will not do. Write it like {example} or 10%.")
    times = _PERIODS_A_YEAR[basis.period]
    if text.endswith("%"):
        return Charge(share=times * amount(text[:-1]) / 100)
    return Charge(amount=times * amount(text), per=basis.per)


def _years(value: Any) -> float:
    return positive_amount(re.sub(r"\s*y(ears?|rs?)?$", "", str(value), flags=re.IGNORECASE))


def _for_a_kwh(value: Any) -> float:
    return amount(re.sub(r"\s*(/|per)\s*kwh$", "", str(value), flags=re.IGNORECASE))


def _overhead(value: float) -> float:
    if value < 1:
        raise ValueError("will not do. A PUE is 1 or more.")
    return value


def _commitment(value: Any) -> Any:
    if ON_DEMAND.search(str(value)):
        return False
    return True if COMMITTED.search(str(value)) else value


Rent = Annotated[float, BeforeValidator(positive_amount)]
Quantity = Annotated[float, BeforeValidator(amount)]
Yearly = Annotated[Charge, PlainValidator(lambda value: _charge(value, is_yearly=True))]
Once = Annotated[Charge, PlainValidator(lambda value: _charge(value, is_yearly=False))]


class Price(BaseModel):
    model_config = values.STRICT

    # The card, or a run folder's name.
    name: values.Text
    # The card, if `name` does not say.
    hardware: values.Text | None = None
    # Its GB, if `name` does not say.
    memory: Gigabytes | None = None
    # Shown with the costs. It tells offers of one name apart.
    vendor: values.Text | None = None
    # To buy. 0 is hardware that you own.
    price: Quantity | None = None
    # To rent, with electricity included.
    hourly: Rent | None = None
    # To rent, paid for every hour.
    monthly: Rent | None = None
    # Whether `hourly` is paid for every hour. Otherwise only the hours used are.
    committed: Annotated[values.Flag, BeforeValidator(_commitment)] | None = None
    # What the amounts are for. It is `device` where that is plain.
    per: Per | None = None
    # GPUs in a server. As on the measured nodes, if those have more than one.
    devices: values.Count | None = None
    # How many you own.
    quantity: values.Count | None = None
    # A quote's total, which must be price times quantity.
    total: Quantity | None = None
    # Over which `price` is spread.
    lifetime_years: Annotated[float, BeforeValidator(_years)] = 3
    # The share of the time that it works: the baseline's, or else 100%.
    utilisation: Annotated[float, BeforeValidator(portion)] | None = None
    # For a year. Or write `350/month`, or `5%` of the price.
    support: Yearly | None = None
    # Written as `support` is.
    hosting: Yearly | None = None
    # At the end of its life, as an amount or a percentage. If you own it, today.
    resale: Once | None = None
    # For a kWh.
    electricity: Annotated[float, BeforeValidator(_for_a_kwh)] | None = None
    # A server without its GPUs. For a CPU case, all of it.
    host_watts: Watts | None = None
    # The data centre's overhead.
    pue: Annotated[Quantity, AfterValidator(_overhead)] = 1
    # Shown with the costs. A file has only one.
    currency: str | None = None
    # Shown with the costs.
    note: str | None = None

    @property
    def amount_key(self) -> str | None:
        """Which of `price`, `hourly` and `monthly` it has."""
        return next((key for key in AMOUNT_KEYS if getattr(self, key) is not None), None)

    @property
    def amount(self) -> float:
        return self.price or self.hourly or self.monthly or 0

    @property
    def terms(self) -> Terms:
        if self.price is not None:
            return "purchase" if self.price else "owned"
        return "committed" if self.monthly or self.committed else "on_demand"

    @property
    def yearly_rent(self) -> float:
        """If it is paid for every hour."""
        return HOURS_A_YEAR * (self.hourly or 0) + 12 * (self.monthly or 0)
