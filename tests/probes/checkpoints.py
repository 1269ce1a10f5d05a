"""Writes checkpoints as people do. Runs in PyTorch's environment."""

import argparse
import os
import pathlib

import numpy as np
import torch


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


def write(folder):
    os.chdir(folder)
    half = torch.full((8, 8), 0.5)
    state = {"first.weight": half, "second.weight": half}
    files = {
        "lightning": {
            "state_dict": {f"model._orig_mod.{k}": v for k, v in state.items()}
            | {"criterion.weight": half},
            "best": np.float64(0.9),
            "hyper_parameters": {"root": pathlib.Path("/data")},
        },
        "deep": {"run": {"net": state, "ema": {k: v * 2 for k, v in state.items()}}, "rng": half},
        "tied": {"first.weight": half},
        "hostile": {"model": state, "args": argparse.Namespace(a=Hostile(f"{folder}/touched"))},
        "whole": torch.nn.Linear(8, 8),
        "other": {"third.weight": half},
    }
    for name, content in files.items():
        torch.save(content, f"{name}.pt")
    torch.save(state, "legacy.pt", _use_new_zipfile_serialization=False)
    pathlib.Path("cut.pt").write_bytes(pathlib.Path("deep.pt").read_bytes()[:500])
    batch = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(torch.nn.Linear(8, 4), (torch.zeros(2, 8),), dynamic_shapes=batch)
    torch.export.save(program, "linear.pt2")
