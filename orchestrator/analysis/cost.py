"""What the work costs on each side, and which gives more for the money."""

import math
from dataclasses import dataclass, replace

from orchestrator.analysis.pairing import Pair
from orchestrator.analysis.sides import Side
from orchestrator.analysis.speedup import weights_of
from orchestrator.errors import InputError
from orchestrator.records.comparison import Comparison, Cost, Value, Which
from orchestrator.records.result import Estimate, Result
from orchestrator.spec.names import matching
from orchestrator.spec.prices import Price, Prices

HOURS_A_YEAR = 8760


@dataclass(frozen=True)
class _Tariff:
    price: Price
    amount: float

    def hardware(self, result: Result) -> float:
        """For an hour of work, which also pays for the idle hours."""
        price, share = self.price, self._servers(result)
        units = share if price.per == "server" else share * self.server_size(result)
        hours = 1 if price.hourly is not None else price.lifetime_years * HOURS_A_YEAR
        return units * self.amount / hours / price.utilisation

    def electricity(self, result: Result) -> float | None:
        price = self.price
        if price.electricity is None or price.hourly is not None:
            return 0.0
        if result.case.device == "cpu":
            watts = price.host_watts and price.host_watts * self._servers(result)
        else:
            measured = result.telemetry.power_w if result.telemetry else None
            watts = measured and measured + (price.host_watts or 0) * self._servers(result)
        return watts / 1000 * price.pue * price.electricity if watts else None

    def per_hour(self, result: Result) -> float | None:
        electricity = self.electricity(result)
        return None if electricity is None else self.hardware(result) + electricity

    def _servers(self, result: Result) -> float:
        case = result.case
        return (
            float(case.nodes)
            if case.device == "cpu"
            else (case.devices or 1) / self.server_size(result)
        )

    def server_size(self, result: Result) -> int:
        """A CPU case takes the whole of a server."""
        return 1 if result.case.device == "cpu" else self.price.devices or result.server_size


class Pricing:
    def __init__(self, prices: Prices, sides: list[Side]) -> None:
        self._currency = prices.currency
        self._tariffs: dict[str, _Tariff] = {}
        hardware = list(dict.fromkeys(side.hardware for side in sides))
        for origin, price in prices.rows:
            named = [side for side in sides if price.name in (side.run, side.name)]
            if len(named) > 1:
                raise InputError(
                    f"{origin}: name: {price.name} has several kinds. Name one of them."
                )
            try:
                named = named or [s for s in sides if s.hardware == matching(price.name, hardware)]
            except ValueError as error:
                raise InputError(f"{origin}: name: {error}") from None
            for side in named:
                if side.name in self._tariffs:
                    raise InputError(f"{origin}: name: {side.name} has a price already. Keep one.")
                if amount := price.price or price.hourly:
                    self._tariffs[side.name] = _Tariff(price, amount)

    def added_to(
        self, comparison: Comparison, sides: tuple[Side, Side], pairs: list[Pair]
    ) -> Comparison:
        tariffs = [self._tariffs.get(side.name) for side in sides]
        cases = [
            case.model_copy(
                update={
                    which: getattr(case, which).model_copy(update={"cost": _cost(tariff, result)})
                    for which, tariff, result in zip(
                        ("baseline", "candidate"), tariffs, pair, strict=True
                    )
                }
            )
            for case, pair in zip(comparison.cases, pairs, strict=True)
        ]
        value = Value(
            currency=self._currency,
            missing=[
                f"{side.name} has no {'measured power' if tariff else 'price'}"
                for index, (side, tariff) in enumerate(zip(sides, tariffs, strict=True))
                if not tariff or any(tariff.per_hour(pair[index]) is None for pair in pairs)
            ],
            assumptions=[
                f"{side.name}: {tariff.price.describe(size)}"
                for side, tariff in zip(sides, tariffs, strict=True)
                if tariff
                for size in sorted(
                    {tariff.server_size(result) for result in side.results if result.speed}
                )
            ],
        )
        ours, theirs = tariffs
        if ours and theirs and pairs and not value.missing:
            value = _decided(value, comparison, pairs, ours, theirs)
        return comparison.model_copy(update={"cases": cases, "value": value})


def _cost(tariff: _Tariff | None, result: Result) -> Cost | None:
    if tariff is None:
        return None
    per_hour, figure, samples = tariff.per_hour(result), result.figure, result.throughput
    yielded = samples.times(3600 / per_hour) if samples and per_hour else None
    return Cost(
        hardware_per_hour=tariff.hardware(result),
        electricity_per_hour=tariff.electricity(result),
        for_the_money=figure.times(result.metric.speed(1 / per_hour))
        if figure and per_hour
        else None,
        samples_per_unit=yielded,
        per_million_samples=yielded
        and Estimate(
            mean=1e6 / yielded.mean,
            low=1e6 / yielded.high if yielded.high else None,
            high=1e6 / yielded.low if yielded.low else None,
        ),
    )


def _decided(
    value: Value, comparison: Comparison, pairs: list[Pair], ours: _Tariff, theirs: _Tariff
) -> Value:
    from scipy.optimize import brentq  # slow to import, and only prices need it

    def dearer(tariff: _Tariff) -> list[float]:
        return [math.log((tariff.per_hour(b) or 1) / (ours.per_hour(a) or 1)) for a, b in pairs]

    def overall(tariff: _Tariff) -> float:
        return sum(w * log for w, log in zip(weights_of(pairs), dearer(tariff), strict=True))

    def lead(log_amount: float) -> float:
        return math.log(speedup.mean) - overall(replace(theirs, amount=math.exp(log_amount)))

    assert comparison.speedup
    speedup = comparison.speedup
    ratio = speedup.times(math.exp(-overall(theirs)))
    winner: Which | None = None
    if ratio.low is not None and ratio.high is not None:
        winner = "candidate" if ratio.low > 1 else "baseline" if ratio.high < 1 else None
    leads = [
        math.log(c.speedup.mean) - log
        for c, log in zip(comparison.cases, dearer(theirs), strict=True)
    ]
    update = {
        "ratio": ratio,
        "winner": None if winner in comparison.cannot_win else winner,
        # If its electricity alone outweighs its speed, there is no such price.
        "break_even": math.exp(brentq(lead, -30, 60)) if lead(-30) > 0 else None,
        "price_unit": theirs.price.unit,
        "other_weights_change_winner": min(leads) < 0 < max(leads),
    }
    return value.model_copy(update=update)
