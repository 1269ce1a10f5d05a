"""The demand file: how much work there is, and what may be spent on it."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, BeforeValidator, PlainValidator, ValidationError

from orchestrator.core import values
from orchestrator.errors import InputError
from orchestrator.spec import document
from orchestrator.spec.amounts import amount, portion, positive_amount
from orchestrator.spec.problems import invalid, problem


class Weight(NamedTuple):
    """An entry's weight among the others, or its share of the whole if written as a percentage."""

    value: float
    is_share: bool


def weight(value: Any) -> Weight:
    if isinstance(value, int | float) and 0 <= value < values.LARGEST:
        return Weight(value, is_share=False)
    text = str(value).strip()
    try:
        number = amount(text.removesuffix("%"))
    except ValueError:
        raise ValueError("will not do. Write a weight such as 3, or a share such as 70%.") from None
    return Weight(number / 100, True) if text.endswith("%") else Weight(number, False)


def _kilowatts(value: Any) -> float:
    return positive_amount(re.sub(r"\s*kw$", "", str(value), flags=re.IGNORECASE))


Positive = Annotated[float, BeforeValidator(positive_amount)]


class Demand(BaseModel):
    model_config = values.STRICT

    # The work that keeps this many of the baseline's GPUs busy.
    replace: Positive | None = None
    # Each entry's share of that, such as `{chat: 70%, finetune: 30%}`. The job's weights unless
    # given.
    mix: dict[str, Annotated[Weight, PlainValidator(weight)]] = {}
    # Instead of both: each entry's rate in its first metric, such as `{chat: 40000}` tokens/s.
    rates: dict[str, Annotated[float, BeforeValidator(amount)]] = {}
    # The share of the time that there is work, instead of the price file's.
    utilisation: Annotated[float, BeforeValidator(portion)] | None = None
    # An offer that draws more is not eligible.
    max_kw: Annotated[float, BeforeValidator(_kilowatts)] | None = None
    # An offer that costs more to buy is not eligible.
    max_purchase: Annotated[float, BeforeValidator(amount)] | None = None
    # An offer that costs more a year is not eligible.
    max_yearly_cost: Positive | None = None


def load_demand(file: str | os.PathLike[str]) -> Demand:
    root = document.read(Path(file))
    example = "replace: 96, or rates: {chat: 40000}"
    if not isinstance(root.value, dict):
        raise InputError(f"{root.origin}: this is not a demand. Write {example}.")
    try:
        demand = Demand.model_validate(root.plain(as_text=True))
    except ValidationError as error:
        raise invalid(root, error, Demand) from None
    for key in ("replace", "mix"):
        if demand.rates and getattr(demand, key):
            raise problem(root, [key], "contradicts rates, which say all of the work. Keep one.")
    if not (demand.replace or any(demand.rates.values())):
        raise InputError(f"{file} does not say how much work there is. Write {example}.")
    return demand
