"""Expands an entry's lists into cases."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from orchestrator.spec.case import BATCH_KEYS, Case
from orchestrator.spec.job import MAPPING_KEYS, Entry, Job, Sweep


def axes_of(job: Job, entry: Entry) -> dict[str, list[Any]]:
    """The entry's keys over the job's defaults. `args` and `env` merge name by name."""
    shared, own = job.defaults.axes(), entry.axes()
    if own.keys() & BATCH_KEYS:
        shared = {key: items for key, items in shared.items() if key not in BATCH_KEYS}
    axes = shared | own
    for key in shared.keys() & own.keys() & MAPPING_KEYS:
        axes[key] = [below | above for below in shared[key] for above in own[key]]
    return axes


def count_cases(job: Job, entry: Entry, limit: int) -> int:
    """How many cases the entry has before `exclude`, or some number over the limit."""
    for key in job.defaults.model_fields_set & entry.model_fields_set & MAPPING_KEYS:
        if (pairs := len(getattr(job.defaults, key)) * len(getattr(entry, key))) > limit:
            return pairs
    return math.prod(
        sum(math.prod(map(len, mapping.values())) for mapping in items)
        if key in MAPPING_KEYS
        else len(items)
        for key, items in axes_of(job, entry).items()
    )


def cases_of(job: Job, entry: Entry) -> Iterator[Case]:
    axes = axes_of(job, entry)
    for key in axes.keys() & MAPPING_KEYS:
        axes[key] = [
            dict(sorted(point.items())) for mapping in axes[key] for point in _points(mapping)
        ]
    if "global_batch_size" in axes:
        axes["batch_size"] = [None]
    blank = Case.model_construct(model="")
    for point in _points(axes):
        case = blank.model_copy(update=point)
        if not any(_matches(case, pattern) for pattern in entry.exclude):
            yield case


def _points(axes: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for point in itertools.product(*axes.values()):
        yield dict(zip(axes, point, strict=True))


def _matches(case: Case, pattern: Sweep) -> bool:
    def agrees(key: str, wanted: list[Any]) -> bool:
        value = getattr(case, key)
        if key == "static_shape" and value is None:
            value = case.static_alloc
        if key not in MAPPING_KEYS:
            return value in wanted
        return any(
            all(name in value and value[name] in items for name, items in mapping.items())
            for mapping in wanted
        )

    return all(agrees(key, wanted) for key, wanted in pattern.axes().items())
