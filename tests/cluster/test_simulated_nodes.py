"""The driver on several real Ray nodes at once, whose GPUs are simulated."""

import json
import os
import subprocess

import pytest
from support.commands import trials_in
from support.simulated_cluster import COMMAND, cluster

pytestmark = [pytest.mark.slow, pytest.mark.alone]


def test_two_thousand_quick_trials_are_each_stored_once(home):
    entry = {"model": "vgg11", "device_count": [1, 8], "batch_size": list(range(1, 101))}
    (home / "job.yaml").write_text(json.dumps({"benchmarks": [entry], "measure": {"repeats": 5}}))
    with cluster(nodes=4, gpus=8) as (env, address):
        command = [*COMMAND, "submit", "job.yaml", "--out=run", address]
        subprocess.run(command, env=os.environ | env, check=True, capture_output=True)
    names = [one["id"] for one in trials_in("run")]
    assert len(names) == len(set(names)) == 2000
