"""Whole runs on real servers, and what is left when a part of one is killed."""

import json
import os
import shutil
import signal
import sys

import psutil
import pytest
from support import tiny_gguf
from support.commands import orchestrate, report_in, standing_ray, start, submit, trials_in
from support.docker import IMAGES, built
from support.needs import need, need_index
from support.processes import assert_gone, until
from support.serving import LLAMA

from orchestrator.api.examples import shipped_jobs

MOCK = "python mock_server.py --port {port} --ttft 0.05 --tpot 0.005"


def job(server, keys="", repeats=1, where=f"python: {sys.executable}"):
    lengths = "input_tokens: 32, output_tokens: 16, level_duration: 300ms"
    entry = f"mode: serving, device: cpu, server: '{server}', {lengths}, {where}, {keys}"
    return f"benchmarks: [{{{entry}}}]\nmeasure: {{repeats: {repeats}}}"


def test_llama_server(home):
    need(shutil.which("llama-server"), "llama.cpp's llama-server")
    tiny_gguf.write(home / "model.gguf")
    text = job(LLAMA, "concurrency: [1, 4], slo: {ttft: 2s, tpot: 100ms}", repeats=2)
    run = submit(home, text, standing=True)
    (result,) = run.results
    assert [(one["concurrency"], one["meets_slo"], one["error"]) for one in result["levels"]] == [
        (1, True, None),
        (4, True, None),
    ]
    (best,) = (one for one in result["levels"] if one["is_best"])
    assert result["metrics"] == best["metrics"]
    rates = {name: one["mean"] for name, one in result["metrics"].items()}
    assert rates["output_throughput"] == pytest.approx(16 * rates["goodput"])
    assert result["metrics"]["ttft_p99"]["low"] is not None
    assert len(result["conditions"]["data set"]) == 12, "the model's file is hashed"
    assert not list(run.folder.rglob("*.gguf"))


def test_it_says_when_the_client_gets_fewer_cores_than_asked(home):
    run = submit(home, job(MOCK, "concurrency: 1, client_cores: 9999"), standing=True)
    assert "of its 9999 client_cores" in json.dumps(run.results)


def test_transformers_serve_in_the_shipped_job(home, torch):
    need_index()
    settings = ["--set=measure={repeats: 1, steps: 2}", "--set=output_tokens=4"]
    run = submit(home, shipped_jobs()["serving"], *settings, standing=True)
    *on_gpus, laptop = run.results
    assert [one["status"] for one in on_gpus] == ["skipped"] * 2
    assert [one["metrics"]["error_share"]["mean"] for one in laptop["levels"]] == [0, 0]
    assert laptop["metrics"]["output_throughput"]["mean"] > 0.5


def test_in_a_container_a_server_has_its_script_its_files_and_the_prompts(home, mxnet):
    (home / "asked.jsonl").write_text('"a private question"')
    (home / "key.bin").write_text("weights")
    (home / "go.sh").write_text(f'test "$(cat "$2")" = weights && exec {MOCK.format(port="$1")}')
    text = job(
        "sh go.sh {port} key.bin",
        "concurrency: 2, prompts: asked.jsonl",
        where=f"image: {built('mxnet-cpu')}",
    )
    run = submit(home, text.replace("input_tokens: 32, ", ""), env=IMAGES)
    (result,) = run.results
    assert (result["status"], result["runtime"]) == ("ok", "docker")
    assert not [p for p in run.folder.rglob("*") if p.is_file() and b"question" in p.read_bytes()]


def on_our_cores():
    """The server, and the trial's Python with its clients after it."""
    ours = os.sched_getaffinity(0)
    processes = psutil.process_iter(["cmdline", "cpu_affinity"])
    near = [one for one in processes if ours.intersection(one.info["cpu_affinity"] or ())]
    return (
        [one for one in near if "mock_server.py" in (one.info["cmdline"] or ())],
        [one for one in near if (one.info["cmdline"] or [""])[-1] == "--trial"],
    )


@pytest.mark.parametrize("victim", ["driver", "server", "client"])
def test_a_kill_leaves_nothing_behind_and_resume_finishes_the_run(home, victim):
    (home / "job.yaml").write_text(
        job(f"{MOCK} --log {home}/log", "concurrency: 2").replace("300ms", "2s")
    )
    address, env = standing_ray()
    run = start("submit", "job.yaml", "--out=run", address, env=env)
    until(lambda: (home / "log").exists() and (home / "log").read_text().count("\n") > 4)
    (server,), trial = on_our_cores()
    (client,) = (one for one in trial if one.parent() in trial)
    os.kill({"driver": run.pid, "server": server.pid, "client": client.pid}[victim], signal.SIGKILL)
    assert_gone([server, *trial], seconds=30)
    run.communicate()
    expected = {"driver": [], "server": ["failed"], "client": ["lost", "ok"]}[victim]
    assert [one["status"] for one in trials_in("run")] == expected
    assert orchestrate("resume", "run", address, env=env).returncode == 0
    (result,) = report_in("run")["results"]
    assert (result["status"], on_our_cores()) == ("ok", ([], []))
