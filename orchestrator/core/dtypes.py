"""The `dtype` key, and which precisions an engine has on a device."""

from typing import Annotated, Literal

from orchestrator.core.case import Case
from orchestrator.core.engines import ENGINES
from orchestrator.core.peaks import Card
from orchestrator.core.values import choice

Precision = Literal[
    "float32", "tf32", "float16", "bfloat16", "amp", "amp_bfloat16", "float8", "best"
]
_SPELLINGS = {
    "fp32": "float32",
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "mixed": "amp",
    **dict.fromkeys(("amp_bf16", "bf16_mixed", "bfloat16_mixed"), "amp_bfloat16"),
    "fp8": "float8",
}
Dtype = Annotated[Precision, choice(Precision, _SPELLINGS)]


def dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))


def missing_precision(dtype: str, case: Case, card: Card | None) -> str | None:
    """Why the case's engine cannot compute in the type on its device, if it cannot."""
    engine = ENGINES[case.engine]
    if dtype not in engine.dtypes[case.device]:
        return f"{engine.title} has no {dtype} arithmetic on the {case.device.upper()}"
    return missing_capability(dtype, engine.dtypes[case.device][dtype], card)


def first_supported(dtypes: tuple[str, ...], case: Case, card: Card | None) -> str:
    """For `best`. A CPU keeps float32, since few are faster in anything else."""
    if case.device == "cpu":
        return "float32"
    known = dtypes if card and card.compute_capability else dtypes[-1:]
    return next(dtype for dtype in known if not missing_precision(dtype, case, card))


def missing_capability(dtype: str, needed: tuple[int, int], card: Card | None) -> str | None:
    if card and card.compute_capability and card.compute_capability < needed:
        return f"{dtype} needs compute capability {dotted(needed)}; use dtype: best"
    return None
