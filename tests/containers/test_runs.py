"""Jobs in real containers."""

import os
import signal

import pytest
from support.commands import QUICK, orchestrate, start, submit, trials_in
from support.docker import IMAGES, built, docker, trial_containers
from support.fake_gpus import build_libcuda, gpu, nvml
from support.isolation import assert_isolated
from support.processes import node_actor, until

SMALL = "benchmarks: [{model: small.py:dense, input: 8, device: cpu}]\n" + QUICK


@pytest.fixture
def image():
    return built("mxnet-cpu")


def test_a_users_model_learns_real_data_in_a_container_that_can_do_nothing_else(
    home, image, fashion
):
    job = f"""
    defaults: {{model: "looks_around.py:net", device: cpu, input: 784, batch_size: 100}}
    benchmarks:
      - {{mode: training, data: {fashion}, epochs: 1, learning_rate: 0.1}}
      - {{image: "{image}"}}
      - {{data: nowhere}}
    measure: {{repeats: 1, warmup: 1, steps: 200}}
    """
    run = submit(home, job, env=IMAGES, code=1)
    learnt, in_named_image, no_data = run.results
    assert "docker (its engine answers)" in run.done.stderr
    assert (learnt["runtime"], in_named_image["status"]) == ("docker", "ok")
    assert learnt["epochs"][0]["validation_accuracy"] > 0.6
    assert no_data["reason"].startswith(f"data: {home}/nowhere is not a folder")
    assert docker("inspect", "-f", "{{.Id}}", image) in (run.folder / "trials.jsonl").read_text()

    log = (run.folder / "logs" / f"{learnt['id']}-1.log").read_text()
    assert_isolated(log)
    assert not trial_containers("--all")


@pytest.mark.parametrize("victim", ["ctrl-c", "driver", "actor"])
def test_no_container_outlives_its_owner(home, image, victim):
    (home / "job.yaml").write_text(
        "benchmarks: [{model: delay.py:net, input: 8, device: cpu}]\n"
        "measure: {repeats: 1, warmup: 1, steps: 100000}"
    )
    run = start("submit", "job.yaml", "--out", "run", "--runtime", "docker", env=IMAGES)
    (container,) = until(trial_containers)
    if victim == "actor":
        node_actor(run).kill()
    else:
        os.kill(run.pid, signal.SIGINT if victim == "ctrl-c" else signal.SIGKILL)
    until(lambda: container not in trial_containers(), seconds=10)
    if victim == "actor":
        until(trial_containers)
        assert container not in trial_containers("--all"), "the new actor sweeps what was left"
        assert [one["status"] for one in trials_in("run")] == ["lost"]
        run.terminate()
    run.communicate()
    until(lambda: not trial_containers(), seconds=10)


def test_runtime_docker_never_falls_back(home):
    env = {"DOCKER_HOST": f"unix://{home}/none.sock"}
    run = submit(home, SMALL, "--runtime", "docker", env=env, code=1)
    assert "no Docker engine answers; install or start Docker" in run.done.stderr
    assert not run.folder.exists()


def test_doctor_covers_the_engine_and_the_toolkit(image):
    said = orchestrate("doctor", env=IMAGES | nvml(gpu(0))).stdout
    assert "current images: mxnet-cpu" in said
    assert "toolkit" in said
    assert "GiB free in" in said
    remote = orchestrate("doctor", env={"DOCKER_HOST": "tcp://127.0.0.1:9"}).stdout
    assert "the Docker engine is on another machine" in remote


@pytest.mark.large
def test_the_cuda_image_runs_resnet_on_its_cpu_context(home):
    build_libcuda(home)
    (home / "Dockerfile").write_text(f"FROM {built('mxnet-cuda')}\nCOPY libcuda.so.1 /usr/lib/\n")
    name = "orchestrate-test/with-test-driver"
    docker("build", "--tag", name, home, env=os.environ | {"DOCKER_BUILDKIT": "0"})
    job = f"benchmarks: [{{model: resnet18_v1, device: cpu, batch_size: 2, image: {name}}}]\n"
    assert submit(home, job + QUICK, "--set", "mode=training").results[0]["status"] == "ok"
    features = docker(
        "run",
        "--rm",
        "--network=none",
        name,
        "python3",
        "-c",
        "import mxnet; print(mxnet.runtime.Features())",
    )
    assert all(f"✔ {name}," in features for name in ("CUDA", "CUDNN", "NCCL", "DIST_KVSTORE"))
