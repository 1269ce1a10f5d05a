"""What a job would run, and where."""

from orchestrator.api.surveying import looking_at
from orchestrator.cluster.launchers import Cluster
from orchestrator.node.inventory import take_inventory
from orchestrator.planning.plan import Plan, make_plan
from orchestrator.records.run import PlannedCase
from orchestrator.spec.hostfile import Hosts
from orchestrator.spec.load import LoadedJob


def plan(
    job: LoadedJob,
    *,
    address: str | None = None,
    slurm: bool = False,
    hosts: Hosts | None = None,
    interface: str | None = None,
) -> list[PlannedCase]:
    """The job's cases on this machine, or on a cluster as for `submit`. Nothing is run."""
    return whole_plan(job, Cluster(address, slurm, hosts, interface)).regular


def whole_plan(job: LoadedJob, cluster: Cluster) -> Plan:
    if cluster.is_this_machine:
        return make_plan(job, [take_inventory()])
    with looking_at(cluster) as (nodes, _):
        return make_plan(job, nodes)
