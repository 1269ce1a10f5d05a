"""Holds a run's log against what the run wanted: which trials are missing, and why."""

from orchestrator.analysis.intervals import WIDENING, trials_wanted
from orchestrator.records.result import Result
from orchestrator.records.run import FINISHED, Ending, PlannedCase, Run
from orchestrator.records.trial import ERRORS, Trial


def missing_trials(run: Run, planned: PlannedCase, timed: list[Trial]) -> int:
    """How many a case lacks, given those that gave a figure."""
    return max(0, _wanted(run, planned, timed) - len(timed))


def lacks_profile(planned: PlannedCase, trials: list[Trial]) -> bool:
    is_profiled = any(trial.purpose == "profile" and trial.status not in ERRORS for trial in trials)
    return planned.case.profile and not is_profiled


def _wanted(run: Run, planned: PlannedCase, timed: list[Trial]) -> int:
    measure = planned.measure
    if measure.repeats != "auto":
        return measure.repeats
    if planned.id in run.trials_wanted:
        return run.trials_wanted[planned.id]
    # A killed run did not record it. Nor did the first release, whose intervals were narrower.
    released = measure.model_copy(update={"tolerance": measure.tolerance * WIDENING})
    by_spread = trials_wanted([trial.values[planned.metric.name] for trial in timed], released)
    started = max((trial.number + 1 for trial in timed), default=0)
    return min(measure.max_repeats, max(by_spread, started))


def why_cut_short(run: Run, planned: PlannedCase) -> str:
    """Why a case lacks trials, if it does."""
    if planned.id in run.stranded:
        return run.stranded[planned.id]
    if run.ending is None:
        return "the run has not finished"
    if run.ending == "interrupted":
        return "the run was interrupted"
    if run.out_of_budget or run.ending == "budget":
        return "the budget ran out"
    return "its trials are missing"


def ending_of(run: Run, results: list[Result], logged: int) -> Ending | None:
    """The run's own ending, unless its log of `logged` attempts shows that work is undone.

    A budget excuses the trials that it left untaken, but not a required case with no figure.
    """
    lacking = [result for result in results if result.missing_trials]
    if run.ending not in FINISHED or not lacking:
        return run.ending
    is_excused = (
        run.ending == "budget"
        and logged >= run.attempts
        and any(result.speed for result in results)
        and not any(
            result.id in run.stranded or (result.required and not result.speed)
            for result in lacking
        )
    )
    return "budget" if is_excused else "incomplete"
