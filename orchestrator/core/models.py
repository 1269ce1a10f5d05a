"""The three ways to name a model: built in, a function in a file, an exported graph."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator

from orchestrator.core.catalog import BUILT_IN, TORCHVISION_ALIASES
from orchestrator.core.engines import ENGINES
from orchestrator.core.values import suggestion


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


Model = Annotated[str, BeforeValidator(parse_model)]


def engine_has(engine: str, model: str) -> bool:
    facts = ENGINES[engine]
    if model in BUILT_IN:
        return model in facts.models
    return is_function(model) or facts.takes_exported_graphs


def is_function(model: str) -> bool:
    return model.rpartition(":")[0].endswith(".py")


def model_file(model: str) -> str | None:
    if is_function(model):
        return model.rpartition(":")[0]
    return model if model.endswith(".json") else None
