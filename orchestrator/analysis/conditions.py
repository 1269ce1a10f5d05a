"""What a result was measured under, besides its case. Trials are pooled only where all agree."""

from collections import defaultdict

from orchestrator.records.run import PlannedCase, Run
from orchestrator.records.trial import Trial


def conditions_of(planned: PlannedCase, trials: list[Trial], run: Run) -> dict[str, str]:
    found: dict[str, set[str | None]] = defaultdict(set)
    for trial in trials:
        for place in trial.places:
            found["runtime"].add(place.runtime)
            found["image or lock"].add(place.environment)
            found["driver"].add(place.driver if place.gpus else None)
        if trial.setup:
            found["threads"].add(str(trial.setup.threads))
            found["transport"].update(trial.setup.transports)
            for library, version in trial.setup.versions.items():
                found[f"{library} version"].add(version)
        found["model file"].add(trial.model_hash and trial.model_hash[:12])
        found["weights file"].add(trial.weights_hash and trial.weights_hash[:12])
    conditions = {key: ", ".join(sorted(filter(None, seen))) for key, seen in found.items()}
    conditions |= {key: str(value) for key, value in planned.measure.of_the_loop().items()}
    conditions["data set"] = run.data_hashes.get(planned.case.data, "")[:12] if trials else ""
    conditions |= {"isolation": run.isolation, "orchestrate version": run.version}
    return {key: value for key, value in conditions.items() if value}
