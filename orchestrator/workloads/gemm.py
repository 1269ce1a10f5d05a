"""`gemm`: the product of two square matrices."""

from orchestrator.core import values
from orchestrator.core.case import Case
from orchestrator.core.dtypes import Dtype, missing_capability, missing_precision
from orchestrator.core.peaks import Card, peaks_of
from orchestrator.core.workload import Measured, Params, Workload, param
from orchestrator.core.workload_spec import Label, Metric

DEFAULT_SIZES = {"gpu": 8192, "cpu": 2048}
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

    def resolve(self, params: GemmParams, case: Case) -> GemmParams:
        return params.model_copy(update={"size": params.size or DEFAULT_SIZES[case.device]})

    def skip_reason(self, params: GemmParams, case: Case, card: Card | None) -> str | None:
        if params.dtype == "amp":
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
        if not (peaks := peaks_of(card)):
            return None
        by_dtype = {"float32": peaks.float32, "tf32": peaks.tf32, "float8": peaks.float8}
        peak = by_dtype.get(params.dtype, peaks.half)
        return peak and peak * (case.devices or 1)
