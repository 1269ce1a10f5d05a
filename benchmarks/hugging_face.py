"""A Hugging Face model's training and decoding against hand-written loops, in alternating pairs."""

from collections.abc import Iterator
from pathlib import Path

from fidelity import PAIRS, alternate, loop_for

from orchestrator.core.case import Case
from orchestrator.node import hub, layers
from orchestrator.node.environments import PINNED_LAYERS
from orchestrator.records.run import HubModel

MODEL, BATCH, LENGTH = "hf:distilbert/distilgpt2", 2, 32


def _by_hand(case: Case) -> tuple[str, list[str], dict[str, str]]:
    model = HubModel(name=MODEL, is_pretrained=False, has_remote_code=False)
    folder = hub.fetch(model, None, None, print).folder
    command, env = loop_for("causal_lm.py", "torch", folder, case.mode, BATCH, LENGTH)
    python = next(Path(command[0]).parents[1].glob("lib/python3*")).name.removeprefix("python")
    layer = layers.install(PINNED_LAYERS["transformers"].read_text(), python, print)
    return case.mode, command, env | {"PYTHONPATH": str(layer)}


def run(folder: Path) -> Iterator[str]:
    entry = {"model": MODEL, "mode": ["training", "decode"], "device": "cpu"}
    job = {
        "benchmarks": [entry | {"batch_size": BATCH, "sequence_length": LENGTH}],
        "measure": {"repeats": PAIRS},
    }
    yield from alternate(job, "process", folder / "distilgpt2", _by_hand)
