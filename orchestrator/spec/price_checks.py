"""Turns a row of the price file into a price, or says what about it is unclear."""

import math
import re

from pydantic import ValidationError

from orchestrator.errors import InputError
from orchestrator.spec.amounts import (
    SERVER_WORDS,
    Per,
    basis_of,
    currency_code,
    currency_of,
    devices_in,
    split_basis,
)
from orchestrator.spec.document import Located
from orchestrator.spec.price import AMOUNT_KEYS, COMMITTED, ON_DEMAND, Price
from orchestrator.spec.prices import PriceRow
from orchestrator.spec.problems import invalid, problem

# No GPU sells for less, in any currency, so a lower `price` is a rent.
MIN_PURCHASE_PRICE = 100
# No one GPU costs more, in dollars or euros. Above these, only `per` can say that one is meant.
MAX_FOR_ONE_GPU = {"price": 80_000, "hourly": 20, "monthly": 15_000}
_KEYS_BY_PERIOD = {"hour": "hourly", "month": "monthly"}
_MONEY_KEYS = (*AMOUNT_KEYS, "total", "support", "hosting", "resale", "electricity")
_ACCESSORY = re.compile(
    r"\b(support|warranty|licen[cs]e|maintenance|installation|bridge|cable|upgrade|spare)s?\b"
)
_SEVERAL = {"dual", "twin", "pair", "quad", "octa", "pack", "bundle", "workstation", "baseboard"}
_SOME_GPUS = re.compile(r"\b([2-9]|\d\d) ?[-x×]? ?(gpus?|cards?|[a-z]{1,2}\d{2,3}s?)\b", re.I)
_COMES_WITH = re.compile(r"\b(with|incl\w*|and)\b|\+|w/")


def currency_in(rows: list[PriceRow]) -> str:
    currencies: dict[str, None] = {}
    for row in rows:
        signs = [currency_of(row.text(key)) for key in _MONEY_KEYS]
        currencies |= dict.fromkeys(filter(None, [*signs, currency_code(row.text("currency"))]))
        if len(currencies) > 1:
            raise InputError(f"{row.origin}: prices are in {' and '.join(currencies)}. Use one.")
    return next(iter(currencies), "")


def price_of(row: PriceRow, is_for_gpus: bool) -> Price:
    """Its `per` is filled in. It has no amount if the row has none."""
    if row.problems:
        raise InputError(row.problems[0])
    cells = _with_basis_as_keys(row)
    if cells.keys() & {"hourly", "monthly"}:
        cells = {key: cell for key, cell in cells.items() if key not in row.inherited}
    place = Located(cells, row.origin)
    try:
        price = Price.model_validate(place.plain(as_text=True))
    except ValidationError as error:
        raise invalid(place, error, Price) from None
    if price.amount_key is None and price.total and price.quantity:
        price = price.model_copy(update={"price": price.total / price.quantity})
    if price.amount_key is None:
        return price
    devices = price.devices or devices_in(f"{price.name} {price.hardware or ''}")
    price = price.model_copy(update={"devices": devices})
    price = price.model_copy(
        update={"per": _per(price, place, row.other_text) if is_for_gpus else "server"}
    )
    if doubt := _doubt(price, row):
        raise problem(place, [doubt[0]], doubt[1])
    return price


def _with_basis_as_keys(row: PriceRow) -> dict[str, Located]:
    """`price: 24 per 8-GPU server and hour` becomes `hourly`, `per` and `devices`."""
    given = [key for key in AMOUNT_KEYS if key in row.cells]
    place = Located(row.cells, row.origin)
    if given[1:]:
        raise problem(place, [given[1]], f"contradicts {given[0]}. Give each offer its own row.")
    cells = {key: cell for key, cell in row.cells.items() if key != "per"}
    key = given[0] if given else "price"
    number, after = split_basis(row.text(key))
    unit = basis_of(row.text("per"))
    if unit.rest and unit.rest not in (["unit"], ["ea"], ["pcs"]):
        cause = "is unclear. Write GPU or server, or a size such as 8-GPU server."
        raise problem(place, ["per"], f"{row.text('per')[:60]!r} {cause}")
    periods = {after.period, unit.period} - {None}
    keys = {_KEYS_BY_PERIOD.get(str(period)) for period in periods} | ({key} - {"price"})
    pers = {after.per, unit.per} - {None}
    sizes = {after.devices, unit.devices} - {None, 1}
    if after.rest or None in keys or len(keys) > 1 or len(pers) > 1:
        cause = "is unclear. Write a price to buy, or a rent such as 3/hour or 2000/month."
        raise problem(place, [key], f"{row.text(key)[:60]!r} {cause}")
    if sizes and row.text("devices") not in ("", *map(str, sizes)):
        raise problem(place, ["devices"], "contradicts the size that the price is for. Keep one.")
    if number:
        origin = cells.pop(key).origin
        cells[str(keys.pop() if keys else key)] = Located(number, origin, number)
    for name, said in (("per", pers), ("devices", sizes)):
        if said:
            text = str(said.pop())
            cells[name] = Located(text, row.origin, text)
    return cells


def _per(price: Price, place: Located, other_text: list[str]) -> Per:
    """Where the row does not say, it is read only if it can be read in one way."""
    if price.per:
        return price.per
    words = set(re.findall(r"[a-z]+", f"{price.name} {price.hardware or ''}".casefold()))
    says_server = bool(words & {*SERVER_WORDS, "dgx"})
    key = str(price.amount_key)
    is_too_much = price.amount > MAX_FOR_ONE_GPU[key]
    has_several = (price.devices or 1) > 1
    if (has_several or says_server) and (is_too_much or price.terms == "owned"):
        return "server"
    if says_server and has_several and key == "price":
        return "server"
    # A list of instances may call its count of GPUs a quantity.
    hints_at_several = (
        says_server
        or words & _SEVERAL
        or _SOME_GPUS.search(" ".join([price.note or "", *other_text]))
        or (key != "price" and (price.quantity or 1) > 1)
    )
    if has_several or is_too_much or (hints_at_several and price.devices != 1 and price.amount):
        shown = f"{price.amount:,.12g}"
        raise problem(
            place,
            [key],
            f"is {shown} for one GPU or for a whole server? Add per: device, or per: server "
            "with its number of devices. In a sheet, per and devices are columns.",
        )
    return "device"


def _doubt(price: Price, row: PriceRow) -> tuple[str, str] | None:
    """A key, and what is wrong with it."""
    name = price.name.casefold()
    if _ACCESSORY.search(name) and not _COMES_WITH.search(name):
        return "name", (
            f"{price.name[:60]!r} sounds like an extra, and not like an offer. "
            "Add it to that offer's price or support, and remove this row."
        )
    if price.price and price.price < MIN_PURCHASE_PRICE:
        return "price", f"{price.price:g} is no purchase price. If it is a rent, call it hourly."
    if price.price and price.total is not None:
        expected = price.price * (price.quantity or 1)
        if not math.isclose(price.total, expected, rel_tol=0.005):
            return "total", (
                f"is not price times quantity, {expected:,.12g}. "
                "Make price all that one unit costs, or remove the total."
            )
    if price.terms == "purchase" and re.search(r"\d", row.text("committed")):
        return "committed", (
            f"{row.text('committed')[:60]!r} is a rent's term, and this is a purchase. "
            "If it is how long the hardware will serve, call it lifetime_years."
        )
    if price.resale and price.terms not in ("purchase", "owned"):
        return "resale", "is for hardware that you own, and this is a rent. Remove it."
    if price.terms == "purchase" and price.resale and price.resale.share > 1:
        return "resale", "is more than the price. Write what it will sell for when its life ends."
    remarks = " ".join([price.name, price.note or "", *row.other_text])
    is_open = price.hourly and price.committed is None and not ON_DEMAND.search(remarks)
    if is_open and COMMITTED.search(remarks):
        return "hourly", (
            "may be a committed rent, which is paid for every hour. "
            "Add committed: yes, or committed: no if you pay only for the hours used."
        )
    return None
