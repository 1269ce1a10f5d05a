"""What a result was measured under, besides its case. Trials are pooled only where all agree."""

from collections import defaultdict

from orchestrator.records.run import PlannedCase, Run
from orchestrator.records.trial import Trial


def conditions_of(planned: PlannedCase, trials: list[Trial], run: Run) -> dict[str, str]:
    values: dict[str, set[str | None]] = defaultdict(set)
    for trial in trials:
        for context in trial.contexts:
            values["runtime"].add(context.runtime)
            values["image or lock"].add(context.environment)
            values["driver"].add(context.driver if context.gpus else None)
        if trial.setup:
            values["threads"].add(str(trial.setup.threads))
            values["transport"].update(trial.setup.transports)
            for library, version in trial.setup.versions.items():
                values[f"{library} version"].add(version)
        values["model file"].add(trial.model_hash and trial.model_hash[:12])
        values["weights file"].add(trial.weights_hash and trial.weights_hash[:12])
    conditions = {key: ", ".join(sorted(filter(None, seen))) for key, seen in values.items()}
    conditions |= {key: str(value) for key, value in planned.measure.of_the_loop().items()}
    conditions["data set"] = (
        run.data_hashes.get(planned.case.path("data"), "")[:12] if trials else ""
    )
    conditions |= {"isolation": run.isolation, "orchestrate version": run.version}
    return {key: value for key, value in conditions.items() if value}
