"""Reads amounts as people and spreadsheets write them, and refuses to guess."""

import re
from typing import Any, Literal, NamedTuple

Per = Literal["device", "server"]
Period = Literal["hour", "month", "year"]

_CURRENCIES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
_SIGN = r"US\$|[$€£¥₹]|[A-Z]{3}"
_AMOUNT = re.compile(rf"({_SIGN})?([\d.,]+(?:[eE][-+]?\d\d?)?)([kK]?)({_SIGN})?")
# In a longer text, any three capitals could be a GPU as well as a currency.
CURRENCY = re.compile(r"US\$|[$€£¥₹]|\b(?:USD|EUR|GBP|JPY|INR|CHF|CAD|AUD|CNY|SEK|KRW|SGD)\b")

_PERIODS: dict[str, Period] = {
    **dict.fromkeys(("h", "hr", "hour", "hourly"), "hour"),
    **dict.fromkeys(("mo", "month", "monthly"), "month"),
    **dict.fromkeys(("y", "yr", "year", "yearly", "annual", "annually", "annum"), "year"),
}
_DEVICE_WORDS = {"gpu", "card", "device", "accelerator"}
SERVER_WORDS = {"server", "node", "system", "instance", "machine", "vm"}
_FILLERS = {"per", "a", "an", "each", "in", "of", "the"}
# Such as `8-GPU`, `8x H100` and `H100 x8`, but not `PCIe x16`.
_COUNT = re.compile(
    r"(?<![\w.])(\d{1,2})(?:[- ]?(?:gpus?|cards?|way)\b| ?[x×](?!\d))"
    r"|(?<!pcie )(?<![a-z])[x×] ?([2-8])\b",
    re.IGNORECASE,
)


class Basis(NamedTuple):
    """What an amount is for, as in `per 8-GPU server and hour`."""

    period: Period | None
    per: Per | None
    devices: int | None
    # The words that say none of this.
    rest: list[str]


def devices_in(text: str) -> int | None:
    match = _COUNT.search(text)
    return int(match[1] or match[2]) or None if match else None


def basis_of(text: str) -> Basis:
    devices = devices_in(text)
    words = re.findall(r"[^\W_]+", _COUNT.sub(" ", CURRENCY.sub(" ", text)).casefold())
    periods = {_PERIODS[word] for word in words if word in _PERIODS}
    per: Per | None = None
    if SERVER_WORDS.intersection(words) or (devices or 1) > 1:
        per = "server"
    elif _DEVICE_WORDS.intersection(words) or devices:
        per = "device"
    understood = {*_DEVICE_WORDS, *SERVER_WORDS, *_FILLERS, *(() if len(periods) > 1 else _PERIODS)}
    rest = [word for word in words if word not in understood]
    return Basis(min(periods, default=None), per, devices, rest)


def split_basis(value: Any) -> tuple[str, Basis]:
    """An amount's text, and what follows it, as in `$4,000/yr`."""
    text, *basis = re.split(r"/|\s(?=(?:per|an?|each)\b)", str(value), maxsplit=1)
    return text.strip(), basis_of("".join(basis))


def _parts(value: Any) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(re.sub(r"[\s'\u2019]", "", str(value)))


def currency_of(value: Any) -> str | None:
    sign = (parts[1] or parts[4]) if (parts := _parts(split_basis(value)[0])) else None
    return sign and currency_code(sign)


def currency_code(sign: str) -> str:
    return _CURRENCIES.get(sign, sign.upper())


def amount(value: Any) -> float:
    parts = _parts(value)
    digits = parts[2] if parts else ""
    grouping_is_known = "," in digits and currency_of(value) in ("USD", "GBP")
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", digits) and not grouping_is_known:
        whole, rest = re.split("[.,]", digits)
        small = f"{whole}.{rest}0" if rest[-1] != "0" else f"{float(f'{whole}.{rest}'):g}"
        raise ValueError(f"could be {whole}{rest} or {small}. Write one of those.")
    for group, point in (",", "."), (".", ","):
        thousands, decimals = re.escape(group), re.escape(point)
        grouped = rf"[1-9]\d{{0,2}}({thousands}\d{{2,3}})*{thousands}\d{{3}}"
        if re.fullmatch(
            rf"({grouped}|\d{{1,15}}|(?={decimals}\d))({decimals}\d+)?([eE].+)?", digits
        ):
            number = float(digits.replace(group, "").replace(point, "."))
            return 1000 * number if parts and parts[3] else number
    raise ValueError("is not an amount. Write it like 12000 or 0.15.")


def positive_amount(value: Any) -> float:
    if not (number := amount(value)):
        raise ValueError("will not do. Write an amount above 0, or leave it out.")
    return number


def portion(value: Any) -> float:
    """A share above 0 and up to 1, written like `70%` or `0.7`."""
    text = str(value).strip()
    share = positive_amount(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if share > 1:
        raise ValueError("will not do. Write a percentage up to 100%, such as 70%.")
    return share
