"""What a run folder gives away when it is mailed."""

import hashlib
import os
import stat

import pytest
from support.commands import QUICK, orchestrate, standing_ray, submit
from support.docker import IMAGES, built

from orchestrator.node.cache import cache_folder

TOKEN, LICENCE = "hf_0123456789abcdef", "licensed-to-nobody"
PROXY, URL = "http://ann:pr0xy-pass@127.0.0.1:9", "https://ann:url-pass@example.org/w"
NEVER = (TOKEN, LICENCE, "pr0xy-pass", "url-pass", "mirror-pass")
pytestmark = pytest.mark.usefixtures("mxnet")


def job(home, entries):
    return f"""
secrets: [LICENCE]
defaults:
  model: {home}/tells_secrets.py:net
  input: 784
  device: cpu
  env: {{HF_TOKEN: {TOKEN}, https_proxy: "{PROXY}", CACHE: {home}/cache}}
  args: {{url: "{URL}"}}
benchmarks: {entries}
{QUICK}"""


def assert_private(run, home):
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    for text in (run.done.stderr, *(path.read_text() for path in files)):
        assert [word for word in (*NEVER, str(home)) if word in text] == []
    given = f"{TOKEN} {LICENCE} {PROXY} {home}/cache {URL}"
    logs = "".join(path.read_text() for path in run.folder.glob("logs/*"))
    assert f"GOT {hashlib.sha256(given.encode()).hexdigest()}" in logs


@pytest.mark.parametrize("runtime", ["process", "docker"])
def test_secrets_and_the_home_folder_reach_the_worker_and_no_file(home, fashion, runtime):
    env = {"HOME": str(home), "ORCHESTRATE_CACHE": str(cache_folder()), "LICENCE": LICENCE}
    if runtime == "docker":
        built("mxnet-cpu")
        env |= IMAGES
    (home / "images").symlink_to(fashion)
    entries = "[{data: images}, {profile: true}, {args: {fail: true}}, {data: nowhere}]"
    run = submit(home, job(home, entries), f"--runtime={runtime}", env=env, code=1)
    assert [one["status"] for one in run.results] == ["ok", "ok", "failed", "failed"]
    assert (
        "could not log in with ['<secret:HF_TOKEN>', '<secret:LICENCE>'" in run.results[2]["reason"]
    )
    assert_private(run, home)


@pytest.mark.alone
def test_resume_asks_for_them_and_every_rank_gets_them(home, torch):
    address, env = standing_ray()
    env = env | {"HOME": str(home), "LICENCE": LICENCE}
    text = job(home, "[{engine: torch, args: {engine: torch}, device_count: 2}]")
    missing = submit(home, text, address, env=env | {"LICENCE": ""}, code=2)
    assert ("export LICENCE=" in missing.done.stderr, missing.folder.exists()) == (True, False)

    run = submit(home, text, address, env=env)
    for path in (run.folder / "trials.jsonl", *run.folder.glob("logs/*")):
        path.unlink()
    refused = orchestrate("resume", "run", address, env=env | {"HF_TOKEN": "", "https_proxy": ""})
    assert (refused.returncode, "not set: ARGS_URL, HF_TOKEN, https_proxy" in refused.stderr) == (
        2,
        True,
    )
    env |= {
        "HF_TOKEN": TOKEN,
        "https_proxy": PROXY,
        "no_proxy": "127.0.0.1",
        "ARGS_URL": "url-pass",
    }
    assert orchestrate("resume", "run", address, env=env).returncode == 0
    assert_private(run, home)


def test_the_password_in_one_of_our_own_variables_is_not_stored(home):
    env = {
        "ORCHESTRATE_MNIST_URL": "http://ann:mirror-pass@127.0.0.1:no-port",
        "ORCHESTRATE_CACHE": str(home / "cache"),
        "ORCHESTRATE_BAKED": str(cache_folder() / "environments"),
    }
    run = submit(home, "benchmarks: [{model: pool_dense, data: mnist}]", env=env, code=1)
    assert "cannot download MNIST" in run.results[0]["reason"]
    assert not any("mirror-pass" in path.read_text() for path in run.folder.rglob("*.*"))


@pytest.mark.parametrize("private", [None, "job.yaml", "small.py"])
def test_a_private_job_or_model_makes_a_private_run(home, private):
    (home / "job.yaml").write_text("benchmarks: [{model: looks_around.py:net, input: 8}]\n" + QUICK)
    for name in ("job.yaml", "small.py", "looks_around.py"):
        (home / name).chmod(0o600 if name == private else 0o644)
    umask = os.umask(0o022)
    try:
        run = submit(home, home / "job.yaml", "--set=device=cpu", standing=True)
    finally:
        os.umask(umask)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in run.folder.rglob("*") if path.is_file()}
    assert modes == {0o600 if private else 0o644}
