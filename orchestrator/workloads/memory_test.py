"""`memory_test`: patterns written over nearly all of a GPU's memory, and read back."""

from orchestrator.core.case import Case
from orchestrator.core.messages import BANDWIDTH
from orchestrator.core.workload import Measured, Params, Workload


class MemoryTestParams(Params):
    """It has no keys."""


class MemoryTest(Workload[MemoryTestParams]):
    Params = MemoryTestParams
    metrics = (BANDWIDTH,)
    about = "A memory test counts the bytes that it has written and checked."
    can_be_host_bound = False

    def values(self, params: MemoryTestParams, case: Case, measured: Measured) -> dict[str, float]:
        return {"bandwidth": measured.rate / 1e9}
