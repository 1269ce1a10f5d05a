"""Reads amounts as people and spreadsheets write them, and refuses to guess."""

import re
from typing import Any

_CURRENCIES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP", "¥": "JPY", "₹": "INR"}
_SIGN = r"US\$|[$€£¥₹]|[A-Z]{3}"
_AMOUNT = re.compile(rf"({_SIGN})?([\d.,]+(?:[eE][-+]?\d\d?)?)({_SIGN})?")


def _parts(value: Any) -> re.Match[str] | None:
    return _AMOUNT.fullmatch(re.sub(r"[\s'\u2019]", "", str(value)))


def currency_of(value: Any) -> str | None:
    sign = (parts[1] or parts[3]) if (parts := _parts(value)) else None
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
            return float(digits.replace(group, "").replace(point, "."))
    raise ValueError("is not an amount. Write it like 12000 or 0.15.")
