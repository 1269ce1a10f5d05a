"""The three ways to name a model: built in, a function in a file, an exported graph."""

import re
from typing import Any

from orchestrator.spec.catalog import BUILT_IN, TORCHVISION_ALIASES
from orchestrator.spec.values import suggestion


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.lower())


_BY_SPELLING = {_letters_and_digits(name): name for name in BUILT_IN} | TORCHVISION_ALIASES


def parse_model(value: Any) -> str:
    name = str(value).strip()
    if re.fullmatch(r"[^\0]+(\.py:\w+|\.json)", name):
        return name
    if name.endswith(".py"):
        raise ValueError(f"names no function. Write {name}:FUNCTION.")
    if _letters_and_digits(name) in _BY_SPELLING:
        return _BY_SPELLING[_letters_and_digits(name)]
    raise ValueError(
        f"is not a built-in model. {suggestion(name, BUILT_IN)} "
        "Your own is written file.py:function or name-symbol.json."
    )


def is_function(model: str) -> bool:
    return model not in BUILT_IN and not model.endswith(".json")


def model_file(model: str) -> str | None:
    if model in BUILT_IN:
        return None
    return model.rpartition(":")[0] if is_function(model) else model
