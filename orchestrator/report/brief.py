"""The page for whoever signs: the recommendation, the offers, and what it all rests on."""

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
MAX_OFFERS, MAX_LINES = 5, 5


def brief(view: View) -> list[Section]:
    """The one page, and then what did not fit on it and how each offer does the work."""
    comparisons = view.comparisons
    if not (comparisons and (purchase := comparisons.purchase)):
        return []
    offers = comparisons.offers
    first = _side_by_side(offers[:MAX_OFFERS], purchase, comparisons)
    rest = [
        _side_by_side(offers[start : start + MAX_OFFERS], purchase, comparisons)
        for start in range(MAX_OFFERS, len(offers), MAX_OFFERS)
    ]
    if rest:
        first.notes.append(f"{words.plural(len(offers) - MAX_OFFERS, 'more offer')} follow below.")
    page = [Section(TITLE, tables=[first], lead=purchase.sentence, tone="brief")]
    later = [Section("More offers", tables=rest)]
    for title, lines in (
        ("Assumptions", assumptions(purchase, comparisons)),
        ("What would change the answer", what_would_change(purchase, comparisons)),
        ("What was not measured", not_measured(view, purchase, comparisons)),
    ):
        texts = list(dict.fromkeys(lines))
        if texts[MAX_LINES + 1 :]:
            later.append(Section(f"{title}, continued", texts[MAX_LINES:]))
            texts[MAX_LINES:] = [f"{len(texts) - MAX_LINES} more follow below."]
        page.append(Section(title, texts, tone="brief"))
    return [*page, *later, _ways(view, offers), _yearly_costs(offers, purchase)]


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
            return "owned"
        terms = {"on_demand": ", on demand", "committed": ", committed"}.get(quote.terms, "")
        return f"{quote.amount:,.10g} {unit_of(quote, purchase)}{terms}"

    def spread(offer: Offer) -> str:
        cost = offer.yearly_cost
        return interval(cost) if cost and cost.low != cost.high else MISSING

    def payback(offer: Offer) -> str:
        is_against = purchase.payback_against in (None, offer.name)
        if is_against or not (offer.purchase and offer.yearly_cost and purchase.is_sized):
            return MISSING
        years = offer.payback_years
        if years is None:
            return "never"
        if years > offer.quote.lifetime_years:
            return f"not in its life ({years:,.1f} years)"
        return f"{years:.1f} years" if years else "at once"

    shows_servers = purchase.is_sized and purchase.device == "gpu"
    cells: dict[str, Callable[[Offer], str]] = {
        "Verdict": lambda offer: _verdict(offer, purchase, comparisons),
        "Measured on": lambda offer: offer.hardware,
        "Price": price,
        f"{device_noun(purchase)}s needed".replace("machine", "Machine"): lambda o: count(
            o.devices
        ),
        "Servers": lambda offer: count(offer.servers) if shows_servers else MISSING,
        "To pay now": lambda offer: figure(offer.purchase or None),
        "Power, kW": lambda offer: figure(offer.kw or None),
        "Cost a year": lambda offer: figure(offer.yearly_cost.mean if offer.yearly_cost else None),
        "95% interval": spread,
        f"Pays back against {purchase.payback_against}": payback,
    }
    rows = [[title, *map(cell, offers)] for title, cell in cells.items()]
    money = f", in {purchase.currency}" if purchase.currency else ""
    return Table(
        f"The offers {scope(purchase)}{money}",
        ["Offer", *(f"{offer.name} " for offer in offers)],
        [row for row in rows if set(row[1:]) != {MISSING}],
        [f"{why_not_eligible(offer)}." for offer in offers if offer.eligible is False],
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
