"""The page for whoever signs: the recommendation, the offers, and what it all rests on."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator

from orchestrator.records.comparison import Comparisons
from orchestrator.records.purchase import Offer, Purchase
from orchestrator.report import words
from orchestrator.report.assumptions import assumptions, not_measured, what_would_change
from orchestrator.report.recommendation import device_noun, unit_of, why_not_eligible
from orchestrator.report.view import Section, Table, View
from orchestrator.report.words import MISSING, figure, interval

TITLE = "Recommendation"
# What fits on one printed page. The rest follows it.
MAX_OFFERS = 5
_LISTS = (
    ("Assumptions", 950),
    ("What would change the answer", 520),
    ("What was not measured", 520),
)
# In characters, as those are: what the short last line of a point wastes.
_ROOM_FOR_A_POINT = 40


def brief(view: View, is_paged: bool = True) -> list[Section]:
    """The one page, and then what did not fit on it and how each offer does the work."""
    comparisons = view.comparisons
    if not (comparisons and (purchase := comparisons.purchase)):
        return []
    offers = in_page_order(purchase, comparisons.offers)
    first, *rest = (
        _side_by_side(offers[start : start + MAX_OFFERS], purchase, comparisons)
        for start in range(0, len(offers), MAX_OFFERS)
    )
    if rest:
        first.notes.append(
            f"The details have {words.plural(len(offers) - MAX_OFFERS, 'more offer')}."
        )
    page = [Section(TITLE, tables=[first], lead=purchase.sentence, tone="brief")]
    later = [Section("More offers", tables=rest)]
    lists = (
        assumptions(purchase, comparisons),
        what_would_change(purchase, comparisons),
        not_measured(view, purchase, comparisons),
    )
    for (title, room), lines in zip(_LISTS, lists, strict=True):
        texts = list(dict.fromkeys(filter(None, lines)))
        used = itertools.accumulate(len(text) + _ROOM_FOR_A_POINT for text in texts)
        fitting = max(1, sum(size <= room for size in used))
        if is_paged and texts[fitting:]:
            later.append(Section(f"{title}, continued", texts[fitting:]))
            texts[fitting:] = [f"The details have {len(texts) - fitting} more."]
        page.append(Section(title, texts, tone="brief"))
    return [*page, *later, _ways(view, offers), _yearly_costs(offers, purchase)]


def in_page_order(purchase: Purchase, offers: list[Offer]) -> list[Offer]:
    """The first page has the best two, those that it speaks of, and each kind's best."""
    best_of_kind = {offer.hardware: offer.name for offer in reversed(offers)}.values()
    spoken_of = (*(o.name for o in offers[:2]), purchase.payback_against, purchase.on_demand_offer)
    by_need = sorted(offers, key=lambda o: (o.name not in spoken_of, o.name not in best_of_kind))
    first = {offer.name for offer in by_need[:MAX_OFFERS]}
    return sorted(offers, key=lambda offer: offer.name not in first)


def scope(purchase: Purchase) -> str:
    """What the offers' figures are for."""
    if purchase.is_sized:
        return "for your work"
    return f"for the work of one {purchase.baseline}"


def _side_by_side(offers: list[Offer], purchase: Purchase, comparisons: Comparisons) -> Table:
    def count(value: float | None) -> str:
        return f"{value:,.0f}" if value and purchase.is_sized else figure(value)

    def price(offer: Offer) -> str:
        quote = offer.quote
        if quote.terms == "owned":
            return f"nothing {unit_of(quote, purchase)}, owned"
        terms = {"on_demand": ", on demand", "committed": ", committed"}.get(quote.terms, "")
        amount = (
            f"{quote.amount:,.2f}".removesuffix(".00")
            if quote.amount >= 0.1
            else f"{quote.amount:g}"
        )
        return f"{amount} {unit_of(quote, purchase)}{terms}"

    def extras(offer: Offer) -> str:
        quote = offer.quote
        given = {"support": quote.support, "hosting": quote.hosting}
        parts = [f"{what} {figure(amount)} a year" for what, amount in given.items() if amount]
        if quote.resale:
            parts.append(f"resale {figure(quote.resale)}")
        return ", ".join(parts) or MISSING

    def use(offer: Offer) -> str:
        quote = offer.quote
        parts = [f"{quote.lifetime_years:g} years"] if offer.costs and offer.costs.hardware else []
        if quote.terms != "on_demand" and quote.utilisation != purchase.utilisation:
            parts.append(f"{quote.utilisation:.0%} of the time")
        return ", ".join(parts) or MISSING

    def spread(offer: Offer) -> str:
        cost = offer.yearly_cost
        return interval(cost) if cost and cost.low != cost.high else MISSING

    def payback(offer: Offer) -> str:
        is_against = purchase.payback_against in (None, offer.name)
        if is_against or not (offer.purchase and offer.yearly_cost):
            return MISSING
        years = offer.payback_years
        if years is None:
            return "never"
        if years > offer.quote.lifetime_years:
            return f"not in its life ({years:,.1f} years)"
        return f"{years:.1f} years" if years else "no extra outlay"

    shows_servers = purchase.is_sized and purchase.device == "gpu"
    cells: dict[str, Callable[[Offer], str]] = {
        "Verdict": lambda offer: _verdict(offer, purchase, comparisons),
        "Measured on": lambda offer: offer.hardware,
        "Price": price,
        "Besides": extras,
        "Used for": use,
        f"{device_noun(purchase)}s needed".replace("machine", "Machine"): lambda o: count(
            o.devices
        ),
        "Servers": lambda offer: count(offer.servers) if shows_servers else MISSING,
        "To pay now": lambda offer: figure(offer.purchase or None),
        "Power, kW": lambda offer: figure(offer.kw or None),
        "Cost a year": lambda offer: figure(offer.yearly_cost.mean if offer.yearly_cost else None),
        "95% interval": spread,
        "Payback": payback,
    }
    rows = [[title, *map(cell, offers)] for title, cell in cells.items()]
    money = words.in_currency(purchase.currency)
    notes = dict.fromkeys(f"{why_not_eligible(o)}." for o in offers if o.eligible is False)
    if any(payback(offer) != MISSING for offer in offers):
        notes[f"Payback is against {purchase.payback_against}."] = None
    return Table(
        f"The offers {scope(purchase)}{money}",
        ["Offer", *(f"{offer.name} " for offer in offers)],
        [row for row in rows if set(row[1:]) != {MISSING}],
        [" ".join(notes)] if notes else [],
    )


def _verdict(offer: Offer, purchase: Purchase, comparisons: Comparisons) -> str:
    if not offer.eligible:
        return "not eligible" if offer.eligible is False else "not fully measured"
    if offer.name == comparisons.recommendation:
        return "recommended"
    is_first = offer.name == comparisons.offers[0].name
    if purchase.outcome == "tie" and (is_first or offer.name in purchase.close):
        return "tied"
    if is_first:
        return "cheapest as measured"
    ratio = offer.relative_cost
    if ratio is None:
        return "costs more"
    return f"costs {ratio.mean - 1:.0%} more" if ratio.mean < 3 else f"costs {ratio.mean:,.1f}×"


def _ways(view: View, offers: list[Offer]) -> Section:
    """One table for each kind, unless the sizes of its servers lead to different ways."""
    tables = defaultdict(list)
    for offer in offers:
        tables[offer.hardware, tuple(offer.ways)].append(offer.name)
    return Section(
        "How each offer does the work",
        about="The last column is the device time that it needs, where the baseline needs 1.",
        tables=[
            Table(
                f"{hardware}: {', '.join(names)}",
                ["Entry", "Share#", "Best way", "Figure#", "Unit", "Device time#"],
                [
                    [
                        *(way.entry, words.percent(way.share), view.labels[way.result]),
                        *(figure(way.metric.mean), way.metric.unit, figure(way.relative_time)),
                    ]
                    for way in ways
                ],
            )
            for (hardware, ways), names in tables.items()
        ],
    )


def cost_parts(offer: Offer) -> Iterator[tuple[str, float | None]]:
    """Each with its heading."""
    for key, value in offer.costs or ():
        yield key.capitalize(), value


def _yearly_costs(offers: list[Offer], purchase: Purchase) -> Section:
    costed = [offer for offer in offers if offer.costs]
    if not costed:
        return Section("Yearly costs")
    headings = [f"{title}#" for title, _ in cost_parts(costed[0])]
    rows = [
        [
            offer.name,
            *(figure(value) for _, value in cost_parts(offer)),
            figure(offer.yearly_cost.mean if offer.yearly_cost else None),
            figure(offer.break_even),
        ]
        for offer in costed
    ]
    return Section(
        "Yearly costs",
        about="Hardware is the price less the resale value, spread over the lifetime. At its "
        "break-even price, an offer costs as much as the cheapest of the others.",
        tables=[Table("", ["Offer", *headings, "Total#", "Break-even price#"], rows)],
    )
