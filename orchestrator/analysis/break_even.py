"""How far a price, the utilisation or the mix must move to change the answer."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from orchestrator.analysis.bids import Bid
from orchestrator.records.purchase import MixChange

MAX_ENTRIES_MOVED = 20
_STEPS, _HALVINGS = 50, 12


def break_even_amount(bid: Bid, rival: Bid) -> float | None:
    """Its price at which the two cost the same. A cost is linear in the price."""
    amount = bid.tariff.price.amount
    slope = amount and (bid.bill_at(2 * amount).yearly - bid.bill.yearly) / amount
    if slope <= 0:
        return None
    even = amount + (rival.bill.yearly - bid.bill.yearly) / slope
    return even if even > 0 else None


def break_even_utilisation(bid: Bid, on_demand: Bid, utilisation: float) -> float | None:
    """Above 1, renting is cheaper however busy it is. None if use costs it more than the rent."""
    bill = bid.bill_for_the_load()
    rent, electricity = on_demand.bill.costs.rent or 0, bill.costs.electricity or 0
    fixed = (bill.yearly - electricity) - (on_demand.bill.yearly - rent)
    if rent <= electricity:
        return None
    return max(0.0, utilisation * fixed / (rent - electricity))


def payback_years(bid: Bid, present: Bid) -> float | None:
    """Until its lower running costs have made up for its higher price. None if they never do."""
    price = present.tariff.price
    # Hardware that is owned and replaced can be sold.
    is_owned = price.terms == "owned"
    proceeds = present.tariff.charge(price.resale, present.bill.devices) if is_owned else None
    outlay = bid.bill.purchase - present.bill.purchase - (proceeds or 0)
    saving = present.bill.running - bid.bill.running
    if outlay <= 0:
        return 0.0 if saving >= 0 else None
    return outlay / saving if saving > 0 else None


def mix_changes(ranked: Sequence[Bid], weights: Mapping[str, float]) -> list[MixChange]:
    """For each entry and direction, the nearest share at which another offer leads."""
    heaviest = sorted(weights, key=lambda name: -weights[name])[:MAX_ENTRIES_MOVED]
    changes = [
        change
        for entry in heaviest
        if weights[entry] < 1 and len(ranked) > 1
        for change in _changes_for(entry, ranked, weights)
    ]
    return sorted(changes, key=lambda change: abs(change.share - weights[change.entry]))


def _changes_for(
    entry: str, ranked: Sequence[Bid], weights: Mapping[str, float]
) -> Iterator[MixChange]:
    def cheapest(share: float) -> Bid:
        scale = (1 - share) / (1 - weights[entry])
        mix = {name: weight * scale for name, weight in weights.items()} | {entry: share}
        return min(ranked, key=lambda bid: bid.cost_at(mix))

    for end in (0.0, 1.0):
        share = _first(lambda at: cheapest(at) is not ranked[0], weights[entry], end)
        if share is not None:
            yield MixChange(entry=entry, share=share, offer=cheapest(share).name)


def _first(holds: Callable[[float], bool], start: float, end: float) -> float | None:
    """Whole servers can make the lead change more than once, so it walks before it halves."""
    before = start
    for step in range(1, _STEPS + 1):
        after = end + (start - end) * (_STEPS - step) / _STEPS
        if holds(after):
            for _ in range(_HALVINGS):
                middle = (before + after) / 2
                before, after = (before, middle) if holds(middle) else (middle, after)
            return after
        before = after
    return None
