"""The ways to name a model: built in, a function in a file, an export, or Hugging Face's id."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from orchestrator.core.catalog import BUILT_IN, TORCHVISION_ALIASES
from orchestrator.core.engines import ENGINES
from orchestrator.core.values import suggestion


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.lower())


_BY_SPELLING = {_letters_and_digits(name): name for name in BUILT_IN} | TORCHVISION_ALIASES


def parse_model(value: Any) -> str:
    name = str(value).strip()
    if is_hugging_face(name):
        if hugging_face_folder(name) or re.fullmatch(
            r"hf:(\w[\w.-]*/)?\w[\w.-]*(@[\w./-]+)?", name
        ):
            return name
        raise ValueError("is no model's id. Write hf:ORG/NAME, or hf:./FOLDER.")
    if re.fullmatch(r"[^\0]+(\.py:\w+|\.json|\.pt2)", name):
        return name
    if re.fullmatch(r"[\w.-]+/[\w.-]+", name) and not name.endswith(".py"):
        raise ValueError(f"is not a built-in model. For one on Hugging Face, write hf:{name}.")
    if name.endswith(".py"):
        raise ValueError(f"names no function. Write {name}:FUNCTION.")
    if _letters_and_digits(name) in _BY_SPELLING:
        return _BY_SPELLING[_letters_and_digits(name)]
    raise ValueError(
        f"is not a built-in model. {suggestion(name, BUILT_IN)} "
        "Your own is written file.py:function, hf:ORG/NAME, name.pt2 or name-symbol.json."
    )


Model = Annotated[str, BeforeValidator(parse_model)]


def engine_has(engine: str, model: str) -> bool:
    if model in BUILT_IN:
        return model in ENGINES[engine].models
    return engine == (only_engine(model) or engine)


def only_engine(model: str) -> Literal["mxnet", "torch"] | None:
    """Of a model whose format belongs to one."""
    if is_hugging_face(model) or model.endswith(".pt2"):
        return "torch"
    return "mxnet" if model.endswith(".json") else None


def is_hugging_face(model: str) -> bool:
    return model.startswith("hf:")


def hugging_face_folder(model: str) -> str | None:
    return model[3:] if re.match(r"hf:[./~]", model) else None


def is_function(model: str) -> bool:
    return model.rpartition(":")[0].endswith(".py") and not is_hugging_face(model)


def model_file(model: str) -> str | None:
    if is_function(model):
        return model.rpartition(":")[0]
    return model if model.endswith((".json", ".pt2")) and not is_hugging_face(model) else None
