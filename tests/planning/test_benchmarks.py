"""The benchmarks that need no clock, made small."""

import statistics
import subprocess
import sys

import pytest
from makespan import makespan
from support.commands import ROOT


def test_a_mixed_sweep_leaves_few_gpus_idle():
    """On so few nodes, the shuffle alone moves one run between 1.03 and 1.06."""
    runs = [makespan(nodes=16, trials=4000, seed=seed) for seed in range(5)]
    ratios = [planned / least for planned, least in runs]
    assert 1 <= min(ratios) <= statistics.mean(ratios) <= 1.05


@pytest.mark.slow
def test_auto_spends_under_half_of_a_fixed_count():
    command = [sys.executable, "benchmarks", "repeats"]
    said = subprocess.check_output(command, cwd=ROOT, text=True)
    (line,) = (one for one in said.splitlines() if "max_repeats 1000" in one)
    assert line.endswith("at most 0.5×: met")
