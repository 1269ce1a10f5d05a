"""The known-delay test of test_contract.py has teeth: it fails a loop with no final wait."""

import shutil

from support.workers import model

from orchestrator.node.runtime import WORKER


def test_without_the_final_wait_a_known_delay_reads_too_fast(mxnet, tmp_path):
    timing = shutil.copytree(WORKER, tmp_path / "worker") / "timing.py"
    final_wait = "    workload.synchronize()\n    own = time.monotonic()"
    assert final_wait in timing.read_text()
    timing.write_text(timing.read_text().replace(final_wait, "    own = time.monotonic()"))
    request = {
        "model": model("delay.py:net"),
        "input": "8",
        "mode": "training",
        "args": {"ms": 40},
        "warmup": 2,
        "steps": 10,
    }
    timed = mxnet.trial(tmp_path / "worker", **request)["timing"]
    assert timed["seconds"] / timed["steps"] < 0.04
