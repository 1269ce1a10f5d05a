"""Expands an entry's lists into cases."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from orchestrator.core.case import Case
from orchestrator.core.network_keys import BATCH_KEYS
from orchestrator.spec.job import MAPPING_KEYS, Entry, Job, Sweep
from orchestrator.spec.keys import DEFAULTS
from orchestrator.workloads import workload_for

_COMMON_KEYS = frozenset(Case.model_fields)


def axes_of(job: Job, entry: Entry) -> dict[str, list[Any]]:
    """The entry's keys over the job's defaults. `args` and `env` merge name by name."""
    shared, given = job.defaults.axes(), entry.axes()
    if given.keys() & BATCH_KEYS:
        shared = {key: items for key, items in shared.items() if key not in BATCH_KEYS}
    axes = shared | given
    for key in shared.keys() & given.keys() & MAPPING_KEYS:
        axes[key] = [below | above for below in shared[key] for above in given[key]]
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
    blank = Case.model_construct(mode="", engine="mxnet")
    for point in _points(axes):
        workload = workload_for(point)
        keys = {"engine": workload.default_engine(point), **point}
        if not any(
            _matches(DEFAULTS | workload.defaults | keys, pattern) for pattern in entry.exclude
        ):
            common = {key: value for key, value in keys.items() if key in _COMMON_KEYS}
            params = {key: keys.get(key, default) for key, default in workload.defaults.items()}
            yield blank.model_copy(update=common | {"mode": workload.mode}).with_params(params)


def _points(axes: dict[str, list[Any]]) -> Iterator[dict[str, Any]]:
    for point in itertools.product(*axes.values()):
        yield dict(zip(axes, point, strict=True))


def _matches(keys: dict[str, Any], pattern: Sweep) -> bool:
    def agrees(key: str, wanted: list[Any]) -> bool:
        value = keys[key]
        if key == "static_shape" and value is None:
            value = keys["static_alloc"]
        if key not in MAPPING_KEYS:
            return value in wanted
        return any(
            all(name in value and value[name] in items for name, items in mapping.items())
            for mapping in wanted
        )

    return all(agrees(key, wanted) for key, wanted in pattern.axes().items())
