"""`gemm`: the product of two square matrices."""

from orchestrator.core import values
from orchestrator.core.case import Case
from orchestrator.core.dtypes import Dtype, first_supported, missing_capability, missing_precision
from orchestrator.core.pass_marks import Mark, Wiring, product_mark
from orchestrator.core.peaks import Card, arithmetic_peak
from orchestrator.core.workload import Measured, Params, Workload, param
from orchestrator.core.workload_spec import Label, Metric

DEFAULT_SIZES = {"gpu": 8192, "cpu": 2048}
# Smaller or unaligned matrices leave a large GPU partly idle.
MARKED_MULTIPLE, MIN_MARKED_SIZE = 256, 8192
# The compute capability of the first tensor cores for each.
_TENSOR_CORES = {"tf32": (8, 0), "float8": (8, 9)}


class GemmParams(Params):
    dtype: Dtype = param("float32", "Of the factors.")
    size: values.Count | None = param(None, "Rows and columns of a gemm's matrices.", "size")


class Gemm(Workload[GemmParams]):
    Params = GemmParams
    metrics = (Metric(name="tflops", unit="TFLOP/s", title="Arithmetic", heading="TFLOP/s"),)
    about = "A product of n × n matrices counts as 2n³ operations, over all of a case's devices."
    wording = {"dtype": "{}"}
    peak_is_a_limit = has_marks = True

    def open_keys(self, params: GemmParams) -> list[str]:
        return ["dtype"] if params.dtype == "best" else []

    def choose(self, params: GemmParams, case: Case, card: Card | None) -> GemmParams:
        if params.dtype != "best":
            return params
        dtypes = ("float8", "bfloat16", "float16")[bool((params.size or 0) % 16) :]
        return params.model_copy(update={"dtype": first_supported(dtypes, case, card)})

    def resolve(self, params: GemmParams, case: Case) -> GemmParams:
        return params.model_copy(update={"size": params.size or DEFAULT_SIZES[case.device]})

    def skip_reason(self, params: GemmParams, case: Case, card: Card | None) -> str | None:
        if params.dtype in ("amp", "amp_bfloat16"):
            return "a gemm has one precision; use float16 or bfloat16 instead of amp"
        if params.dtype not in _TENSOR_CORES:
            return missing_precision(params.dtype, case, card)
        if case.device == "cpu":
            return f"a CPU has no {params.dtype} arithmetic"
        if params.dtype == "float8" and (params.size or 0) % 16:
            return "float8 needs a size that is a multiple of 16"
        return missing_capability(params.dtype, _TENSOR_CORES[params.dtype], card)

    def size(self, params: GemmParams) -> int | None:
        return params.size

    def label(self, params: GemmParams, case: Case) -> Label:
        return Label(size=f"size {params.size}", shown=("dtype",))

    def values(self, params: GemmParams, case: Case, measured: Measured) -> dict[str, float]:
        return {"tflops": measured.rate / 1e12}

    def peak(self, params: GemmParams, case: Case, card: Card) -> float | None:
        peak = arithmetic_peak(card, params.dtype)
        return peak and peak * (case.devices or 1)

    def pass_mark(self, params: GemmParams, case: Case, card: Card, wiring: Wiring) -> Mark | None:
        size, mark = params.size or 0, product_mark(card, params.dtype, bool(case.duration))
        is_marked = size >= MIN_MARKED_SIZE and not size % MARKED_MULTIPLE
        return mark.times(case.devices) if mark and is_marked else None
