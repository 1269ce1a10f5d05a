"""The names of a job's entries, by which a comparison weighs them."""

import json
from collections import defaultdict
from pathlib import PurePath
from typing import Any

from orchestrator.core.values import some
from orchestrator.spec.expand import axes_of
from orchestrator.spec.job import Entry, Job
from orchestrator.workloads import workload_for

MAX_VALUES_NAMED = 3


def entry_names(job: Job) -> list[str]:
    """In the job's order. An entry with no `name` is called after what it runs.

    Such a name does not depend on the entry's place, so it means the same in a reordered job.
    """
    axes = [axes_of(job, entry) for entry in job.benchmarks]
    names = [entry.name or _subject(keys) for entry, keys in zip(job.benchmarks, axes, strict=True)]
    namesakes = defaultdict(list)
    for index, name in enumerate(names):
        namesakes[name].append(index)
    for indexes in namesakes.values():
        settings = [_settings(job.benchmarks[index], axes[index]) for index in indexes]
        for index, given in zip(indexes, settings, strict=True):
            telling = [
                f"{key} {text}"
                for key, text in given.items()
                if any(other.get(key) != text for other in settings)
            ]
            if telling and not job.benchmarks[index].name:
                names[index] += f" ({'; '.join(telling)})"
    return names


def _subject(axes: dict[str, list[Any]]) -> str:
    models = list(dict.fromkeys(axes.get("model", ())))
    points = [{"model": model} for model in models] or [{}]
    if "mode" in axes:
        points = [point | {"mode": mode} for point in points for mode in axes["mode"]]
    modes = list(dict.fromkeys(workload_for(point).mode for point in points))
    shown = [PurePath(model).name for model in models if model not in modes]
    shown += [" ".join(line.split()[:2]) for line in _programs(axes, models)]
    return f"{some(shown, MAX_VALUES_NAMED)} {some(modes, MAX_VALUES_NAMED)}".strip()


def _programs(axes: dict[str, list[Any]], models: list[str]) -> list[str]:
    return [*axes.get("command", ()), *filter(None, () if models else axes.get("server", ()))]


def _settings(entry: Entry, axes: dict[str, list[Any]]) -> dict[str, str]:
    if "metrics" in axes:
        axes = axes | {"metrics": [name for metrics in axes["metrics"] for name in metrics]}
    if entry.exclude:
        axes = axes | {"exclude": [pattern.axes() for pattern in entry.exclude]}
    return {key: ", ".join(dict.fromkeys(map(_text, items))) for key, items in axes.items()}


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
