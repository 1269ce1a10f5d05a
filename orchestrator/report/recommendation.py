"""The purchase decision in one sentence, and the words for offers that its page shares."""

from orchestrator.core.values import listed, some
from orchestrator.records.comparison import Comparisons
from orchestrator.records.purchase import Offer, Purchase, Quote
from orchestrator.report.words import figure, plural

_VERBS = {"purchase": "Buy", "owned": "Keep", "on_demand": "Rent", "committed": "Commit to renting"}
_PERIODS = {None: "", "hour": " an hour", "month": " a month"}
MAX_REASONS = 2


def money(value: float, purchase: Purchase) -> str:
    return f"{figure(value)} {purchase.currency}".rstrip()


def device_noun(purchase: Purchase) -> str:
    return "GPU" if purchase.device == "gpu" else "machine"


def unit_of(quote: Quote, purchase: Purchase) -> str:
    """Such as `for a server of 8`, or `an hour for a GPU`."""
    unit = device_noun(purchase)
    if quote.per == "server" and purchase.device == "gpu":
        unit = f"server of {quote.server_size}"
    return f"{_PERIODS[quote.period]} for a {unit}".lstrip()


def why_not_eligible(offer: Offer) -> str:
    if offer.cannot:
        first = offer.cannot[0]
        more = f" and {len(offer.cannot) - 1} more" if offer.cannot[1:] else ""
        return f"{offer.name} cannot do {first.work} ({first.reason}){more}"
    return f"{offer.name} is ruled out ({offer.ruled_out[0]})"


def recommendation(purchase: Purchase, comparisons: Comparisons) -> str:
    offers = comparisons.offers
    leader, close = offers[0], [offer for offer in offers if offer.name in purchase.close]
    if purchase.outcome == "none_eligible":
        return f"No offer is eligible: {_some_reasons(offers)}."
    if purchase.outcome == "not_measured":
        missing = some(purchase.depends_on, MAX_REASONS, "; ")
        return f"No recommendation, because it depends on what is missing: {missing}."
    names = listed([offer.name for offer in (leader, *close)])
    margin = f"{comparisons.margin * 100:g}%"
    if purchase.outcome == "tie":
        text = f"It is a tie between {names}, whose costs for your work are within {margin}"
    elif purchase.outcome == "too_noisy":
        text = f"No recommendation, because the measurements cannot tell {names} apart"
        saving = _saving(close[-1])
        text += f": {leader.name} seems to cost {saving}" if saving else ""
    else:
        text = f"{_order(leader, purchase)}: {_why_it_wins(offers, purchase)}"
    rivals = close or [offer for offer in offers[1:2] if offer.eligible]
    return f"{text}{_single_cards([leader, *rivals])}.{_host_bound([leader, *rivals])}"


def _order(offer: Offer, purchase: Purchase) -> str:
    verb = _VERBS[offer.quote.terms]
    if not purchase.is_sized:
        return f"{verb} {offer.name}"
    size = plural(round(offer.devices or 0), device_noun(purchase))
    if offer.servers and purchase.device == "gpu":
        size = f"{plural(round(offer.servers), 'server')} with {size}"
    price = f", for {money(offer.purchase, purchase)}" if offer.purchase else ""
    return f"{verb} {offer.name}, {size}{price}"


def _why_it_wins(offers: list[Offer], purchase: Purchase) -> str:
    leader, *others = offers
    assert leader.yearly_cost
    cost = f"{money(leader.yearly_cost.mean, purchase)} a year"
    if others and others[0].eligible:
        saving = _saving(others[0])
        if not saving:
            return "it is paid for, and the price file gives it no running costs"
        if purchase.is_sized:
            return f"it does your work for {cost}, {saving}"
        return f"for your work it costs {saving}"
    if not others:
        reason = "it is the only offer"
    elif others[0].eligible is None:
        reason = f"{others[0].name} costs more even without what was not measured"
    else:
        reason = _some_reasons(others)
    return f"it does your work for {cost}, and {reason}" if purchase.is_sized else reason


def _saving(rival: Offer) -> str | None:
    """Of the cheapest offer against this one."""
    if rival.relative_cost is None:
        return None
    ratio = rival.relative_cost.reciprocal()
    text = f"{percent(1 - ratio.mean)} less than {rival.name}"
    if ratio.low is None or ratio.high is None:
        return f"{text}, from single trials"
    low, high = percent(1 - ratio.high), percent(1 - ratio.low)
    return text if low == high else f"{text}, with a 95% interval of {low} to {high}"


def percent(share: float) -> str:
    return f"{share:.1%}" if abs(share) < 0.095 or share > 0.99 else f"{share:.0%}"


def _some_reasons(offers: list[Offer]) -> str:
    return some(list(map(why_not_eligible, offers)), MAX_REASONS, "; ")


def _single_cards(offers: list[Offer]) -> str:
    alone = {offer.hardware: offer.single for offer in offers if offer.single}
    if not alone:
        return ""
    parts = [f"a single {noun} of {hardware}" for hardware, noun in alone.items()]
    if len(alone) > 1 and len(set(alone.values())) == 1 and all(offer.single for offer in offers):
        parts = [f"a single {offers[0].single} of each"]
    return f", though that rests on {listed(parts)}"


def _host_bound(offers: list[Offer]) -> str:
    bound = [
        offer.hardware for offer in offers if any(w.host_bound and w.share for w in offer.ways)
    ]
    if not bound:
        return ""
    return (
        f" It rests on host-bound figures, which understate {listed(list(dict.fromkeys(bound)))}."
    )
