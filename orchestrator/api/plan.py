"""What a job would run, and where."""

from orchestrator.api.surveying import looking_at
from orchestrator.node.inventory import take_inventory
from orchestrator.planning.plan import Plan, make_plan
from orchestrator.records.run import PlannedCase
from orchestrator.spec.load import LoadedJob


def plan(job: LoadedJob, *, address: str | None = None) -> list[PlannedCase]:
    """The job's cases on this machine, or on the Ray cluster at `address`. Nothing is run."""
    return whole_plan(job, address).regular


def whole_plan(job: LoadedJob, address: str | None) -> Plan:
    if address is None:
        return make_plan(job, [take_inventory()])
    with looking_at(address) as (nodes, _):
        return make_plan(job, nodes)
