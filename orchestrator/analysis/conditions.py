"""What a result was measured under, besides its case. Trials are pooled only where all agree."""

from collections import defaultdict
from functools import cache

from orchestrator.records.run import HubModel, PlannedCase, Run, pins_in
from orchestrator.records.trial import Trial


def conditions_of(planned: PlannedCase, trials: list[Trial], run: Run) -> dict[str, str]:
    values: dict[str, set[str | None]] = defaultdict(set)
    for trial in trials:
        for context in trial.contexts:
            values["runtime"].add(context.runtime)
            values["image or lock"].add(context.environment)
            values["driver"].add(context.driver if context.gpus else None)
            values["niceness"].add(str(context.niceness or ""))
            if trial.setup and trial.setup.transports:
                values["NCCL settings"].add(context.nccl_settings)
        if trial.setup:
            values["threads"].add(str(trial.setup.threads))
            values["transport"].update(trial.setup.transports)
            if trial.setup.pretrained is not None:
                values["weights"].add("pretrained" if trial.setup.pretrained else "random")
            for library, version in trial.setup.versions.items():
                values[f"{library} version"].add(version)
        values["model file"].add(trial.model_hash and trial.model_hash[:12])
        values["prompts" if planned.case.path("prompts") else "weights file"].add(
            trial.weights_hash and trial.weights_hash[:12]
        )
    conditions = {key: ", ".join(sorted(filter(None, seen))) for key, seen in values.items()}
    conditions |= {key: str(value) for key, value in planned.measure.of_the_loop().items()}
    hashes = (run.data_hashes.get(name, "")[:12] for name in planned.case.data_names)
    conditions["data set"] = ", ".join(filter(None, hashes)) if trials else ""
    case = planned.case
    if trials and case.requirements:
        lock = next((item.lock for item in run.software if item.name == planned.environment), None)
        conditions["requirements"] = _listed(lock or "")
    if trials and run.revisions:
        conditions["model revision"] = run.revisions.get(HubModel.key_of(case), "")
    conditions |= {"isolation": run.isolation, "orchestrate version": run.version}
    return {key: value for key, value in conditions.items() if value}


@cache
def _listed(lock: str) -> str:
    return ", ".join(pins_in(lock))
