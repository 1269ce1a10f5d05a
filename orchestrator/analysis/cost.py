"""What it costs for a year to carry a load at one price."""

import math
from typing import NamedTuple

from orchestrator.analysis.speedup import devices_used
from orchestrator.core.workload_spec import TOKENS
from orchestrator.records.comparison import Cost
from orchestrator.records.purchase import Quote, YearlyCosts
from orchestrator.records.result import Result
from orchestrator.spec.amounts import Per
from orchestrator.spec.price import HOURS_A_YEAR, Charge, Price

# Arithmetic may leave exactly 96 devices a hair above 96.
_HAIR = 1e-9


class Load(NamedTuple):
    """What is busy while there is work."""

    devices: float
    # What those devices draw together, and what one draws at its hardest work.
    watts: float | None
    peak_watts: float | None
    # The most devices that one piece of the work needs at once.
    widest: int = 1

    def times(self, factor: float) -> "Load":
        watts = self.watts and self.watts * factor
        return self._replace(devices=self.devices * factor, watts=watts)


class Usage(NamedTuple):
    # The share of the year in which there is work.
    utilisation: float
    # Whether to count whole devices and servers.
    is_sized: bool = False
    # Whether the load must be carried as it comes, and cannot be spread over more hours.
    is_rate: bool = False


class Bill(NamedTuple):
    devices: float
    servers: float | None
    purchase: float
    kw: float | None
    costs: YearlyCosts
    # Electricity has a price, and the power is not known.
    lacks_power: bool

    @property
    def yearly(self) -> float:
        return math.fsum(cost or 0 for _, cost in self.costs)

    @property
    def running(self) -> float:
        """What is paid out each year, after the purchase."""
        return self.yearly - (self.costs.hardware or 0)


class Tariff(NamedTuple):
    price: Price
    is_for_gpus: bool
    # Devices in a server. None is unknown, and then nothing here depends on it.
    server_size: int | None
    utilisation: float

    @property
    def is_rented(self) -> bool:
        return self.price.price is None

    def at(self, amount: float) -> "Tariff":
        update = {str(self.price.amount_key): amount}
        return self._replace(price=self.price.model_copy(update=update))

    def units(self, devices: float, per: Per | None = None) -> float:
        """How many of what the price is for, or of `per`, these devices are."""
        return devices / (self.server_size or 1) if (per or self.price.per) == "server" else devices

    def charge(self, charge: Charge | None, devices: float) -> float | None:
        if charge is None:
            return None
        of_price = charge.share * (self.price.price or self.price.yearly_rent)
        return of_price * self.units(devices) + charge.amount * self.units(devices, charge.per)

    def bill(self, load: Load, usage: Usage) -> Bill:
        price, devices = self.price, self._devices(load, usage)
        purchase = (price.price or 0) * self.units(devices)
        hardware = rent = electricity = None
        resale = self.charge(price.resale, devices) or 0
        if price.terms == "purchase":
            hardware = (purchase - resale) / price.lifetime_years
        elif price.terms == "owned":  # keeping it gives up what it would sell for today
            hardware = resale / price.lifetime_years if resale else None
        elif price.terms == "committed":
            rent = price.yearly_rent * self.units(devices)
        else:
            rent = price.yearly_rent * self.units(load.devices) * usage.utilisation
        watts = self._with_hosts(load.watts, load.devices)
        has_power_bill = price.electricity is not None and not self.is_rented
        if has_power_bill and watts is not None:
            kwh = watts / 1000 * HOURS_A_YEAR * usage.utilisation * price.pue
            electricity = kwh * (price.electricity or 0)
        peak = self._with_hosts(load.peak_watts and load.peak_watts * devices, devices)
        return Bill(
            devices=devices,
            servers=self._servers(devices, usage),
            purchase=purchase,
            kw=0.0 if self.is_rented else peak and peak / 1000,
            costs=YearlyCosts(
                hardware=hardware,
                rent=rent,
                electricity=electricity,
                support=self.charge(price.support, devices),
                hosting=self.charge(price.hosting, devices),
            ),
            lacks_power=has_power_bill and watts is None,
        )

    def _devices(self, load: Load, usage: Usage) -> float:
        """Hardware that works for fewer of the hours needs more devices for the same work."""
        spread = 1 if self.price.terms == "on_demand" else usage.utilisation / self.utilisation
        devices = load.devices * (max(1, spread) if usage.is_rate else spread)
        if not usage.is_sized:
            return devices
        price = self.price
        is_rented_singly = self.is_rented and not price.devices
        comes_singly = price.per == "device" and (is_rented_singly or price.terms == "owned")
        step = 1 if comes_singly else self.server_size or 1
        return step * math.ceil(max(devices, load.widest) / step - _HAIR)

    def _servers(self, devices: float, usage: Usage) -> float | None:
        if not self.server_size:
            return None
        servers = devices / self.server_size
        if usage.is_sized:
            return int(servers) if servers.is_integer() else None
        return servers

    def _with_hosts(self, watts: float | None, devices: float) -> float | None:
        """A CPU's power is not measured, so its host's is all that there is."""
        hosts = (self.price.host_watts or 0) * self.units(devices, "server")
        if self.is_for_gpus:
            return None if watts is None else watts + hosts
        return hosts if self.price.host_watts else None

    def quote(self) -> Quote:
        price = self.price
        unit = self.server_size or 1 if price.per == "server" else 1
        return Quote(
            terms=price.terms,
            amount=price.amount,
            period="hour" if price.hourly else "month" if price.monthly else None,
            per=price.per or "device",
            server_size=self.server_size,
            owned=price.quantity if price.terms == "owned" else None,
            utilisation=self.utilisation,
            support=self.charge(price.support, unit),
            hosting=self.charge(price.hosting, unit),
            resale=self.charge(price.resale, unit),
            **price.model_dump(include={"lifetime_years", "electricity", "host_watts", "pue"}),
            note=price.note,
        )


def watts_of(result: Result) -> float | None:
    """Of all its devices."""
    return result.telemetry.power_w if result.telemetry else None


def case_cost(tariff: Tariff, result: Result) -> Cost:
    """For an hour of its work, which also pays for the idle hours."""
    hours = HOURS_A_YEAR * tariff.utilisation
    bill = tariff.bill(
        Load(devices_used(result), watts_of(result), None), Usage(tariff.utilisation)
    )
    per_hour = 0 if bill.lacks_power else bill.yearly / hours
    electricity, figure, samples = bill.costs.electricity or 0, result.figure, result.throughput
    yielded = samples.times(3600 / per_hour) if samples and per_hour else None
    tokens = (
        figure.times(3600 / per_hour) if figure and figure.unit == TOKENS and per_hour else None
    )
    return Cost(
        per_million_tokens=tokens and tokens.reciprocal().times(1e6),
        hardware_per_hour=(bill.yearly - electricity) / hours,
        electricity_per_hour=None if bill.lacks_power else electricity / hours,
        for_the_money=figure.times(result.metric.speed(1 / per_hour))
        if figure and per_hour
        else None,
        samples_per_unit=yielded,
        per_million_samples=yielded and yielded.reciprocal().times(1e6),
    )
