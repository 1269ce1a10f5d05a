"""The job that the flags of MXNet's `benchmark_gluon.py` describe."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.core.catalog import BUILT_IN, ZOO
from orchestrator.core.models import parse_model
from orchestrator.errors import InputError
from orchestrator.spec.document import Located, parse
from orchestrator.spec.load import LoadedJob, load_document
from orchestrator.workloads.network import SCRIPT_MODES

SWEPT_BATCHES = [1, 32, 64, 128, 256]
WARMUP_STEPS = 10


def job_from_flags(
    model: str,
    batch_size: int,
    num_batches: int,
    gpus: str,
    mode: str | None,
    overrides: Sequence[str],
) -> LoadedJob:
    def flag(name: str, value: Any) -> Located:
        return parse(json.dumps(value, ensure_ascii=False).encode(), lambda _: name)

    def mapping(**items: Located) -> Located:
        return Located(items, "the command line")

    ids = [part.strip() for part in gpus.split(",") if part.strip()]
    if len(set(ids)) < len(ids):
        raise InputError(f"--gpus {gpus}: name each GPU once, as in 0,1.")
    if mode not in (None, "all", *SCRIPT_MODES):
        raise InputError(f"--type {mode}: use {', '.join(SCRIPT_MODES)} or all.")
    entry = mapping(
        model=flag("--model", list(ZOO) if model == "all" else model),
        mode=flag("--type", SCRIPT_MODES if mode == "all" else mode or SCRIPT_MODES[0]),
        global_batch_size=flag("--batch-size", batch_size or SWEPT_BATCHES),
        device=flag("--gpus", "gpu" if ids else "cpu"),
        device_count=flag("--gpus", len(ids) or 1),
        dtype=flag("", "tf32"),
        api=flag("", "module" if model == "all" or _is_built_in(model) else None),
    )
    measure = {"warmup": WARMUP_STEPS, "steps": num_batches, "sync": "step"}
    root = mapping(
        only=flag("--gpus", {"gpus": ids or None}),
        benchmarks=Located([entry], entry.origin),
        measure=flag("--num-batches", measure),
    )
    return load_document(root, Path("run.yaml"), overrides)


def _is_built_in(model: str) -> bool:
    try:
        return parse_model(model) in BUILT_IN
    except ValueError:
        return False
