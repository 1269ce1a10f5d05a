"""Applies `--set KEY=VALUE` to a job's document, before it is validated."""

import os
from dataclasses import replace

from orchestrator.core.network_keys import BATCH_KEYS
from orchestrator.errors import InputError
from orchestrator.spec.credentials import is_credential, replace_in_urls
from orchestrator.spec.document import Located, parse
from orchestrator.spec.job import Job, Measure
from orchestrator.spec.keys import FIELDS


def override(document: Located, setting: str) -> Located:
    """Puts the value where all entries inherit it, and takes their own values away."""
    key, equals, text = setting.partition("=")
    shown = "***" if is_credential(key, text) else replace_in_urls(text, lambda _: "***")
    origin = f"--set {key}{equals}{shown}"
    path = key.strip().split(".")
    if not equals or not all(path):
        raise InputError(f"{origin}: write KEY=VALUE, as in batch_size=2 or measure.repeats=1.")
    if path[0] == "defaults" and len(path) > 1:
        path = path[1:]
    if path[0] in Measure.model_fields:
        raise InputError(f"{origin}: {path[0]} belongs under measure. Write measure.{key}={shown}.")
    if path[0] == "benchmarks" and len(path) > 1:
        raise InputError(f"{origin}: a case key overrides every entry. Write {path[-1]}={shown}.")
    if len(path) > 1 and path[0] in FIELDS.keys() - {"args", "env", "input"}:
        raise InputError(f"{origin}: {path[0]} has no keys of its own. Write {path[0]}=VALUE.")
    # YAML would take a pattern that begins with * for an alias.
    is_pattern = text.startswith("*")
    value = (
        Located(text, origin, text) if is_pattern else parse(os.fsencode(text), lambda _: origin)
    )

    if path[0] in Job.model_fields:
        if path[0] == "measure":
            document = _without(document, ["benchmarks", *path])
        return _with(document, path, value)
    if path[0] == "input" and len(path) > 1:
        raise InputError(f"{origin}: set the whole input, as in input='{{ids: 128, mask: 128}}'.")
    for cleared in [[name] for name in BATCH_KEYS] if path[0] in BATCH_KEYS else [path]:
        document = _without(_without(document, ["benchmarks", *cleared]), ["defaults", *cleared])
    return _with(document, ["defaults", *path], value)


def _with(node: Located | None, path: list[str], value: Located) -> Located:
    if not path:
        return value
    if node is None or node.value is None:
        node = Located({}, value.origin)
    if isinstance(node.value, list):
        return replace(node, value=[_with(item, path, value) for item in node.value])
    if not isinstance(node.value, dict):
        raise InputError(f"{value.origin}: {node.origin} holds one value, not the key {path[0]}.")
    child = _with(node.value.get(path[0]), path[1:], value)
    return replace(node, value=node.value | {path[0]: child})


def _without(node: Located, path: list[str]) -> Located:
    if isinstance(node.value, list):
        return replace(node, value=[_without(item, path) for item in node.value])
    if not isinstance(node.value, dict) or path[0] not in node.value:
        return node
    items = dict(node.value)
    if len(path) == 1:
        del items[path[0]]
    else:
        items[path[0]] = _without(items[path[0]], path[1:])
    return replace(node, value=items)
