"""The three ways to name a model: built in, a function in a file, an exported graph."""

import re
from typing import Any

from orchestrator.spec.values import suggestion

IMAGE_INPUT = "3x224x224"
ZOO = (
    *(f"resnet{depth}_v{version}" for version in (1, 2) for depth in (18, 34, 50, 101, 152)),
    *(f"vgg{depth}{norm}" for norm in ("", "_bn") for depth in (11, 13, 16, 19)),
    "alexnet",
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
    "squeezenet1.0",
    "squeezenet1.1",
    "inceptionv3",
    *(f"mobilenet{v2}{width}" for v2 in ("", "v2_") for width in ("1.0", "0.75", "0.5", "0.25")),
)
# Each built-in model, with its own input.
BUILT_IN = dict.fromkeys(ZOO, IMAGE_INPUT) | {
    "inceptionv3": "3x299x299",
    "alexnet_small": IMAGE_INPUT,
    "fcn8s": "3x320x240",
    "pool_dense": "1x28x28",
}


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[-_. ]", "", name.lower())


_BY_SPELLING = {_letters_and_digits(name): name for name in BUILT_IN}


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
