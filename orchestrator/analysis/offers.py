"""Matches the rows of a price file with the hardware that was measured."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.analysis.cost import Tariff
from orchestrator.analysis.merging import pooled_runs
from orchestrator.analysis.sides import Side, kinds_called, why_not_one
from orchestrator.errors import InputError
from orchestrator.records.result import Report
from orchestrator.spec.amounts import devices_in
from orchestrator.spec.price import Price
from orchestrator.spec.price_checks import currency_in, price_of
from orchestrator.spec.price_columns import SOUNDS_LIKE_A_COST
from orchestrator.spec.prices import PriceRow, Prices

_TERMS = {
    "purchase": "bought",
    "owned": "owned",
    "on_demand": "on demand",
    "committed": "committed rent",
}


class Listing(NamedTuple):
    """One row's price for one side."""

    name: str
    side: Side
    tariff: Tariff


@dataclass(frozen=True)
class Market:
    baseline: Side
    listings: list[Listing]
    currency: str
    # The share of the year in which there is work.
    utilisation: float
    unpriced: list[str]
    unused_rows: list[str]
    unused_columns: list[str]

    @property
    def sides(self) -> list[Side]:
        """The baseline, and those that have an offer."""
        every = [self.baseline, *(listing.side for listing in self.listings)]
        return list({side.name: side for side in every}.values())


def market(
    prices: Prices, report: Report, sides: list[Side], baseline: Side, utilisation: float | None
) -> Market:
    """A kind's runs are pooled, unless the file tells them apart."""
    matched = [(row, _sides_for(row, report, sides, baseline)) for row in prices.rows]
    runs_of = Counter(side.hardware for side in sides)
    if all(len(named) == runs_of[side.hardware] for _, named in matched for side in named):
        pooled = _by_hardware(report, sides, baseline)
        matched = [(row, [pooled[side.hardware] for side in named[:1]]) for row, named in matched]
        sides, baseline = list(pooled.values()), pooled[baseline.hardware]
    used = [row for row, named in matched if named]
    if not used:
        first = prices.rows[0]
        raise InputError(f"{first.origin}: name: {why_not_one(_written(first), [], sides)}")
    priced = [
        (row.origin, side, price)
        for row, named in matched
        for side in named
        if (price := price_of(row, side.device == "gpu")).amount_key
    ]
    if not priced:
        raise InputError(
            f"{prices.path} has no price for the hardware that it names. "
            "Call the column or key with the amounts price, hourly or monthly."
        )
    shared = utilisation or _utilisation([(side, price) for _, side, price in priced], baseline)
    tariffs = [
        _tariff(origin, side, price, utilisation or price.utilisation or shared)
        for origin, side, price in priced
    ]
    names = _names([(side, price) for _, side, price in priced])
    listed = {side.name for _, side, _ in priced}
    rivals = (side for side in sides if side.device == baseline.device)
    return Market(
        baseline=baseline,
        listings=list(map(Listing, names, (side for _, side, _ in priced), tariffs)),
        currency=currency_in(used),
        utilisation=shared,
        unpriced=sorted(side.name for side in rivals if side.name not in listed),
        unused_rows=list(dict.fromkeys(_unused(row) for row, named in matched if not named)),
        unused_columns=prices.other_columns,
    )


def _by_hardware(report: Report, sides: list[Side], baseline: Side) -> dict[str, Side]:
    identities = dict(zip(report.runs, (run.identity for run in report.origins), strict=False))
    groups = defaultdict(list)
    for side in sorted(sides, key=lambda side: (side is not baseline, side.name)):
        groups[side.hardware].append(side)
    pooled = {}
    for hardware, group in groups.items():
        # A copy's trials are not new evidence.
        fullest: dict[str | None, Side] = {}
        for side in group:
            run = identities.get(side.run or "")
            fullest[run] = max(fullest.get(run, side), side, key=_trials)
        results = pooled_runs([result for side in fullest.values() for result in side.results])
        pooled[hardware] = Side(None, hardware, group[0].device, results)
    return pooled


def _trials(side: Side) -> int:
    return sum(result.trials for result in side.results)


def _written(row: PriceRow) -> str:
    return row.text("hardware") or row.text("name")


def _unused(row: PriceRow) -> str:
    """With its amount, if it may be a cost of some offer."""
    name, amount = _written(row), row.text("total") or row.text("price")
    return f"{name} ({amount})" if amount and SOUNDS_LIKE_A_COST.search(name) else name


def _sides_for(row: PriceRow, report: Report, sides: list[Side], baseline: Side) -> list[Side]:
    written = _written(row)
    if not written:
        if row.cells.keys() & {"price", "hourly", "monthly"}:
            raise InputError(f"{row.origin}: name: is missing. Say which hardware this is for.")
        return []
    if of_run := [side for side in sides if written in (side.run, side.name)]:
        of_run = [side for side in of_run if side.device == baseline.device] or of_run
        if of_run[1:]:
            raise InputError(f"{row.origin}: name: {written} has several kinds. Name one of them.")
        return of_run
    for name in _with_memory(written, row):
        matches = kinds_called(name, sides, report.kinds, in_a_text=True)
        if matches[1:]:
            raise InputError(f"{row.origin}: name: {why_not_one(written, matches, sides)}")
        if matches:
            return [side for side in sides if side.hardware == matches[0]]
    return []


def _with_memory(written: str, row: PriceRow) -> Iterator[str]:
    """A list of instances gives the memory of each GPU, or of all of them."""
    size = row.text("memory").casefold().strip(" gib")
    if not size.isdecimal():
        yield written
        return
    count = row.text("devices")
    devices = int(count) if count.isdecimal() else devices_in(written)
    if devices and int(size) % devices == 0:
        yield f"{written} {int(size) // devices}GB"
    if int(size) < 100 or not devices:
        yield f"{written} {size}GB"


def _utilisation(priced: list[tuple[Side, Price]], baseline: Side) -> float:
    """The work is what the baseline does. Failing that, it is what any offer says."""
    given = [
        (side is baseline, price.terms != "on_demand", price.utilisation)
        for side, price in priced
        if price.utilisation
    ]
    return max(given)[2] if given else 1


def _tariff(origin: str, side: Side, price: Price, utilisation: float) -> Tariff:
    if side.device != "gpu":
        return Tariff(price, False, 1, utilisation)
    # A run on one card says nothing of the server that is on offer, nor does a price for one card.
    measured = max(result.server_size for result in side.results)
    size = price.devices if price.per == "server" or price.devices != 1 else None
    size = size or (measured if measured > 1 else price.devices)
    tariff = Tariff(price, True, size, utilisation)
    charges = filter(None, (price.support, price.hosting, price.resale))
    by_server = "server" in (price.per, *(charge.per for charge in charges))
    if size is None and (by_server or (price.host_watts and not tariff.is_rented)):
        raise InputError(
            f"{origin}: devices: is missing, and {side.name} was measured on a single card. "
            "Say how many GPUs a server has, as in devices: 8."
        )
    if price.price and (tariff.quote().resale or 0) > price.price:
        raise InputError(
            f"{origin}: resale: is more than the price. "
            "Write what it will sell for when its life ends."
        )
    return tariff


def _names(priced: list[tuple[Side, Price]]) -> list[str]:
    """Offers of one name get what tells them apart."""
    marks = [
        [
            *(side.run, price.vendor, price.note, _TERMS[price.terms]),
            *(f"{price.amount:,.12g}", f"offer {number}"),
        ]
        for number, (side, price) in enumerate(priced, 1)
    ]
    added: list[list[str]] = [[] for _ in priced]
    names = [price.name for _, price in priced]
    for position in range(len(marks[0])):
        counts, seen = Counter(names), defaultdict(set)
        for name, mark in zip(names, marks, strict=True):
            seen[name].add(mark[position])
        for index, name in enumerate(names):
            if counts[name] > 1 and len(seen[name]) > 1 and (text := marks[index][position]):
                added[index].append(text)
                names[index] = f"{priced[index][1].name} ({', '.join(added[index])})"
    return names
