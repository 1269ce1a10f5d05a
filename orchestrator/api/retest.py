"""After a repair, measures again what failed an acceptance or was replaced."""

import os
from datetime import datetime

from orchestrator.analysis.results import summarise
from orchestrator.api.resume import complete_job
from orchestrator.api.run_log import run_log
from orchestrator.api.running import FinishedRun, hardware, measure
from orchestrator.api.submit import new_run
from orchestrator.choices import RuntimeChoice
from orchestrator.cluster.launchers import Cluster
from orchestrator.errors import InputError
from orchestrator.planning.after_repair import plan_after_repair, repairs
from orchestrator.planning.plan import Plan
from orchestrator.planning.schedule import Schedule
from orchestrator.records.folder import RunFolder
from orchestrator.records.hardware import Node
from orchestrator.records.progress import Watcher
from orchestrator.spec.hostfile import Hosts
from orchestrator.spec.load import read_settings
from orchestrator.spec.sources import shared_as
from orchestrator.version import __version__


def retest(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    slurm: bool = False,
    hosts: Hosts | None = None,
    interface: str | None = None,
    runtime: RuntimeChoice = "auto",
    watcher: Watcher | None = None,
) -> FinishedRun:
    """Writes a new run, which also holds the trials of `run` that still stand.

    It runs the model code in that run's folder, and leaves the folder as it is.
    """
    cluster = Cluster(address, slurm, hosts, interface)
    watcher, earlier = watcher or Watcher(), RunFolder(run)
    before = earlier.read_run()
    if before.id is None or before.version != __version__:
        raise InputError(
            f"{earlier.path} is from orchestrate {before.version}. Submit its job anew."
        )
    job = read_settings(earlier.file("job.yaml"), before.name)
    job.mode &= shared_as(earlier.file("run.json"))
    trials = earlier.read_trials(before)
    if not (acceptance := summarise(before, trials.of).acceptance):
        raise InputError(
            f"{earlier.path} has no expect. To take the trials that it lacks, use resume."
        )
    folder = RunFolder.unused(job.name, datetime.now()) if out is None else RunFolder(out)
    folder.check_free()
    complete_job(job, before, earlier)
    kept: set[str] = set()

    def planner(nodes: list[Node]) -> Plan:
        plan, standing = plan_after_repair(before, job, acceptance.faults, nodes)
        kept.update(standing)
        return plan

    with (
        run_log(watcher, job.secrets.known) as log,
        hardware(job, planner, folder, cluster, watcher) as (plan, provision),
    ):
        if provision:
            provision.fetch_models(before.revisions)
            provision.prepare(provision.choose(runtime))
            provision.hash_data(before.data_hashes)
        update = {
            "weights": before.weights,
            "retest_of": [*before.retest_of, before.identity],
            "repairs": repairs(before, acceptance.faults, plan.nodes),
        }
        record = new_run(job, plan, provision).model_copy(update=update)
        with folder.create(record, job):
            log.write_to(folder)
            for trial in (trial for name in sorted(kept) for trial in trials.of(name)):
                if trial.purpose != "profile":  # its trace stays in the other folder
                    folder.append(trial.model_copy(update={"run": record.id, "log": None}))
            stored = folder.read_trials(record).of
            schedule = Schedule(
                plan, record.isolation, job.spec.measure.budget, record.seed, stored
            )
            return measure(record, schedule, provision, folder, watcher)
