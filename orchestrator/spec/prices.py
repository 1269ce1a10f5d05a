"""The price file: YAML, or a spreadsheet's CSV."""

import difflib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ValidationError

from orchestrator.core import values
from orchestrator.errors import InputError
from orchestrator.spec import document
from orchestrator.spec.amounts import amount, currency_code, currency_of
from orchestrator.spec.document import Located
from orchestrator.spec.problems import invalid, problem
from orchestrator.spec.sheet import read_rows

Per = Literal["device", "server"]
_ALIASES = {
    **dict.fromkeys(("hardware", "gpu", "model"), "name"),
    **dict.fromkeys(("purchase", "purchase_price"), "price"),
    **dict.fromkeys(("hourly_price", "price_per_hour"), "hourly"),
    **dict.fromkeys(("notes", "comment", "comments"), "note"),
    "lifetime": "lifetime_years",
    "utilization": "utilisation",
}


def _positive(value: Any) -> float:
    if not (number := amount(value)):
        raise ValueError("will not do. Write an amount above 0, or leave it out.")
    return number


def _years(value: Any) -> float:
    return _positive(re.sub(r"\s*y(ears?|rs?)?$", "", str(value), flags=re.IGNORECASE))


def _utilisation(value: Any) -> float:
    text = str(value).strip()
    share = _positive(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if share > 1:
        raise ValueError("will not do. Write a percentage up to 100%, such as 70%.")
    return share


def _overhead(value: float) -> float:
    if value < 1:
        raise ValueError("will not do. A PUE is 1 or more.")
    return value


Money = Annotated[float, BeforeValidator(_positive)]
Quantity = Annotated[float, BeforeValidator(amount)]


class Price(BaseModel):
    model_config = values.STRICT

    name: values.Text
    price: Money | None = None
    hourly: Money | None = None
    per: Annotated[
        Per, values.choice(Per, {"gpu": "device", "card": "device", "node": "server"})
    ] = "device"
    devices: values.Count | None = None
    lifetime_years: Annotated[float, BeforeValidator(_years)] = 3
    utilisation: Annotated[float, BeforeValidator(_utilisation)] = 1
    # For a kilowatt-hour.
    electricity: Quantity | None = None
    host_watts: Quantity | None = None
    pue: Annotated[Quantity, AfterValidator(_overhead)] = 1
    currency: str | None = None
    note: str | None = None

    @property
    def unit(self) -> str:
        return f"a {self.per}" if self.hourly is None else f"a {self.per} and hour"

    def describe(self, server_size: int) -> str:
        """Every figure that a cost rests on, defaults too."""
        parts = [f"{self.price or self.hourly:,.12g} {self.unit}", f"{self.utilisation:.0%} in use"]
        if server_size > 1:
            parts.append(f"{server_size} devices a server")
        if self.hourly is None:
            parts.append(f"{self.lifetime_years:g} years")
            if self.electricity is None:
                parts.append("electricity not counted")
            else:
                host = f"{self.host_watts or 0:g} W a host"
                parts += [f"{self.electricity:g} a kWh", host, f"PUE {self.pue:g}"]
        return ", ".join(parts) + (f" ({self.note})" if self.note else "")


@dataclass(frozen=True)
class Prices:
    currency: str
    # Each with where it was written.
    rows: list[tuple[str, Price]]


def load_prices(file: str | os.PathLike[str]) -> Prices:
    path = Path(file)
    is_yaml = path.suffix.lower() in (".yaml", ".yml", ".json")
    rows = _yaml_rows(document.read(path)) if is_yaml else _csv_rows(path)
    if not rows:
        raise InputError(f"{path} has no prices. `orchestrate init prices` writes an example.")
    prices = []
    currencies: dict[str, None] = {}
    for row in rows:
        try:
            price = Price.model_validate(row.plain(as_text=True))
        except ValidationError as error:
            raise invalid(row, error, Price) from None
        if price.price and price.hourly:
            raise problem(row, ["hourly"], "contradicts price. Keep one.")
        signs = [currency_of(row.find([key]).text) for key in ("price", "hourly", "electricity")]
        signs.append(price.currency and currency_code(price.currency))
        currencies |= dict.fromkeys(filter(None, signs))
        if len(currencies) > 1:
            raise InputError(f"{row.origin}: prices are in {' and '.join(currencies)}. Use one.")
        prices.append((row.origin, price))
    return Prices(next(iter(currencies), ""), prices)


def _key(heading: str) -> str:
    word = values.spelling(heading)
    return _ALIASES.get(word, word)


def _csv_rows(path: Path) -> list[Located]:
    """A column of words, such as the vendor's, is passed over. One of figures might be a cost."""

    def matters(key: str, cell: Located) -> bool:
        is_figure = re.fullmatch(r"\W*\d[\W\d]*", cell.value)
        return bool(is_figure or difflib.get_close_matches(key, Price.model_fields, cutoff=0.75))

    return [
        Located({key: cell for key, cell in row.value.items() if matters(key, cell)}, row.origin)
        for row in read_rows(path, _key, "name")
    ]


def _yaml_rows(root: Located) -> list[Located]:
    """Keys beside `hardware` hold for each of its items."""
    items = root.value.get("hardware") if isinstance(root.value, dict) else None
    if not (
        items
        and isinstance(items.value, list)
        and all(isinstance(item.value, dict) for item in items.value)
    ):
        raise InputError(
            f"{root.origin}: write the prices as hardware: [{{name: A100, price: 9000}}]."
        )
    shared = {key: value for key, value in root.value.items() if key != "hardware"}
    return [
        Located(
            {
                _key(k): v
                for k, v in (shared | item.value).items()
                if v.value is not None or k[:1].isdigit()
            },
            item.origin,
        )
        for item in items.value
    ]
