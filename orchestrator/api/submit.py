"""Runs a job from start to report."""

import hashlib
import os
import random
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from orchestrator.api.reference import Reference
from orchestrator.api.resume import resume
from orchestrator.api.run_log import run_log
from orchestrator.api.running import FinishedRun, hardware, measure
from orchestrator.choices import RuntimeChoice
from orchestrator.cluster.launchers import Cluster
from orchestrator.cluster.slurm import was_requeued
from orchestrator.planning.plan import Plan, make_plan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.records.run import Run, StoredFile
from orchestrator.spec.hostfile import Hosts
from orchestrator.spec.load import LoadedJob
from orchestrator.spec.secrets import without_home
from orchestrator.spec.sources import Source
from orchestrator.version import __version__

if TYPE_CHECKING:
    from orchestrator.cluster.provision import Provision


def submit(
    job: LoadedJob,
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    slurm: bool = False,
    hosts: Hosts | None = None,
    interface: str | None = None,
    runtime: RuntimeChoice = "auto",
    watcher: Watcher | None = None,
) -> FinishedRun:
    """Runs a job on this machine, or on the cluster that `address`, `slurm` or `hosts` gives.

    Ctrl-C during the trials ends the run early: its report's `ending` is `interrupted`.
    """
    watcher, cluster = watcher or Watcher(), Cluster(address, slurm, hosts, interface)
    folder = RunFolder.unused(job.name, datetime.now()) if out is None else RunFolder(out)
    if cluster.slurm_job:
        # The same each time that Slurm runs the batch script.
        digest = hashlib.sha256(job.resolved().encode()).hexdigest()[:4]
        usual = RunFolder.named(job.name, f"slurm{cluster.slurm_job}-{digest}")
        if out is None and (was_requeued() or not usual.path.exists()):
            folder = usual
        if was_requeued() and _was_started_by(cluster.slurm_job, job, folder):
            return resume(folder.path, slurm=True, interface=interface, watcher=watcher)
    folder.check_free()
    job.complete_secrets()
    reference = Reference(job)

    def planner(nodes: list[Node]) -> Plan:
        return reference.applied_to(make_plan(job, nodes))

    with (
        run_log(watcher, job.secrets.known) as log,
        hardware(job, planner, folder, cluster, watcher) as (plan, provision),
    ):
        if provision:
            provision.fetch_models({})
            provision.prepare(provision.choose(runtime))
            provision.hash_data({})
        run = new_run(job, plan, provision).model_copy(update={"slurm_job": cluster.slurm_job})
        with folder.create(run, job):
            log.write_to(folder)
            schedule = Schedule(plan, run.isolation, job.spec.measure.budget, run.seed)
            return measure(run, schedule, provision, folder, watcher)


def _was_started_by(slurm_job: str, job: LoadedJob, folder: RunFolder) -> bool:
    if not (folder.path / "run.json").exists() or folder.read_run().slurm_job != slurm_job:
        return False
    return folder.file("job.yaml").read_bytes() == job.resolved().encode()


def new_run(job: LoadedJob, plan: Plan, provision: "Provision | None") -> Run:
    return Run(
        id=os.urandom(8).hex(),
        name=job.name,
        version=__version__,
        started=datetime.now(timezone.utc),
        seed=random.getrandbits(32),
        placement=job.spec.placement,
        isolation=job.spec.isolation,
        expect=job.spec.expect,
        only_gpus=job.spec.only.gpus,
        nodes=plan.nodes,
        kinds=plan.kinds,
        software=list(provision.software.values()) if provision else [],
        models={name: _stored(source, source.main) for name, source in job.models.items()},
        weights={name: _stored(source, source.origin) for name, source in job.weights.items()},
        data_folders={name: without_home(path) for name, path in job.data_folders.items()},
        data_hashes=provision.data_hashes if provision else {},
        revisions=provision.revisions if provision else {},
        cases=plan.cases,
    )


def _stored(source: Source, path: str) -> StoredFile:
    return StoredFile(path=without_home(path), sha256=source.digest)
