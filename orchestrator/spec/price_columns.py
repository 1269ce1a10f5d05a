"""What a price sheet's headings mean."""

import difflib
import re
from typing import NamedTuple

from orchestrator.spec.amounts import CURRENCY, basis_of, split_basis
from orchestrator.spec.price import Price

_HEADINGS = {
    "name": "item, item name, product, product name, description, offer, option, instance, "
    "instance type, configuration",
    "hardware": "gpu, model, gpu model, gpu type, gpu name, card, accelerator, device",
    "memory": "vram, vram gb, gpu memory, gpu memory gb, gpu ram, gpu ram gb",
    "vendor": "supplier, provider, seller, reseller, cloud",
    "committed": "reserved, commitment, term, billing",
    "per": "unit, basis, price basis, priced per, price per, price unit, uom",
    "devices": "gpus, gpu count, num gpus, number of gpus, no of gpus, gpus per server, "
    "gpus server, gpus per node, gpus node, gpus per unit, gpus per instance, cards, "
    "devices per server",
    "quantity": "qty, units, count",
    "total": "total price, total cost, line total, extended price, ext price, subtotal",
    "lifetime_years": "lifetime, life years, useful life, depreciation years",
    "utilisation": "utilization",
    "electricity": "electricity kwh, electricity per kwh, electricity price, kwh, price per kwh",
    "host_watts": "host w",
    "note": "notes, comment, comments, remarks",
}
# These may say more, as in `Price per GPU-hour` and `Annual support`.
_AMOUNT_HEADINGS = {
    "price": "price, cost, rate, rent, unit price, unit cost, purchase, purchase price, "
    "net price, list price, quoted price, capex",
    "support": "support, support cost, support fee, support price, maintenance",
    "hosting": "hosting, hosting cost, hosting fee, colo, colocation",
    "resale": "resale, resale value, resale price, residual value, salvage value",
}
_KEYS, _AMOUNT_KEYS = (
    {heading: key for key, headings in table.items() for heading in headings.split(", ")}
    for table in (_HEADINGS, _AMOUNT_HEADINGS)
)
_TERMS = re.compile(r"on.?demand|reserved|committed", re.IGNORECASE)
# Headings under which a large number is no cost.
_A_FACT = re.compile(
    r"[gtm]i?b\b|mem|ram|cpu|core|storage|disk|ssd|nvme|watt|tdp|power|flop|hz|bandwidth|bps|score"
    r"|#|\b(no|id|po|w)\b|number|sku|ref|quote|order|part|code|year|date|valid|phone|stock",
    re.IGNORECASE,
)
SOUNDS_LIKE_A_COST = re.compile(
    r"price|cost|fee|rent|charge|support|warrant|maint|host|licen|ship|freight|install|tax|vat\b"
    r"|discount|rebate|resale|hour|month|annual|opex|electric|upfront|setup|deliver|insur",
    re.IGNORECASE,
)


class Column(NamedTuple):
    heading: str
    # None if it is not one of ours.
    key: str | None
    # What the heading says of each of its cells.
    basis: str = ""
    terms: str | None = None

    def whole(self, cell: str) -> str:
        """A cell's text, with the currency, percent sign and basis that stand in its heading."""
        number = split_basis(cell)[0]
        rest, sign = cell[len(number) :], CURRENCY.search(self.heading)
        if re.fullmatch(r"[\d\s.,']+[kK]?", number):
            if "%" in self.heading:
                number += "%"
            elif sign:
                number = sign[0] + number
        return number + rest + (f" per {self.basis}" if self.basis else "")


def column(heading: str) -> Column:
    words = " ".join(re.findall(r"[^\W_]+", CURRENCY.sub(" ", heading).casefold()))
    if words.replace(" ", "_") in Price.model_fields:
        return Column(heading, words.replace(" ", "_"))
    if words in _KEYS:
        return Column(heading, _KEYS[words])
    terms, basis = _TERMS.search(heading), basis_of(_TERMS.sub(" ", heading))
    key = _AMOUNT_KEYS.get(" ".join(basis.rest))
    if not basis.rest and CURRENCY.search(heading):
        key = "price"
    if not basis.rest and basis.period and (basis.per or terms or "per" in words.split()):
        key = "price"
    parts = (f"{basis.devices} gpus" if basis.devices else None, basis.per, basis.period)
    return Column(heading, key, " ".join(filter(None, parts)), terms[0] if terms else None)


def doubt_about(unknown: Column, cell: str) -> str | None:
    """Why a cell of a column that we do not know cannot be passed over."""
    figure = CURRENCY.sub("", split_basis(cell)[0])
    is_figure = re.fullmatch(r"\W*\d[\W\d]*[kK]?", figure)
    if not (is_figure or CURRENCY.search(cell)) or not re.search("[1-9]", cell):
        return None
    heading = unknown.heading
    if close := difflib.get_close_matches(heading.lower(), Price.model_fields, 1, cutoff=0.8):
        return f"unknown key. Did you mean {close[0]}?"
    is_money = CURRENCY.search(f"{heading} {cell}") or split_basis(cell)[1].period
    is_large = re.fullmatch(r"[\d,.' ]{4,}|[\d.]+[kK]", figure) and not _A_FACT.search(heading)
    if is_money or is_large or SOUNDS_LIKE_A_COST.search(heading):
        return (
            f"{cell[:40]!r} looks like a cost, and it is unclear how to count it. Call the column "
            "price, hourly, monthly, support, hosting or resale, or add it to one of those. "
            "To leave it out, call it note."
        )
    return None
