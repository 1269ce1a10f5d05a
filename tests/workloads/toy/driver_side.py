"""`wake_up`: how long a sleep of a few milliseconds really takes."""

from orchestrator.core.case import Case
from orchestrator.core.values import Count
from orchestrator.core.workload import Measured, Params, Workload, param
from orchestrator.core.workload_spec import Label, Metric


class WakeUpParams(Params):
    sleep_ms: Count = param(10, "How long each step sleeps.")


class WakeUp(Workload[WakeUpParams]):
    Params = WakeUpParams
    metrics = (Metric(name="delay", unit="ms", higher_is_better=False),)
    engines = ("mxnet", "torch")

    def label(self, params: WakeUpParams, case: Case) -> Label:
        return Label(shown=("sleep_ms",))

    def values(self, params: WakeUpParams, case: Case, measured: Measured) -> dict[str, float]:
        return {"delay": 1000 * measured.seconds_per_step}
