"""Real Docker, on a base image that is made here rather than pulled."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from orchestrator.node.cache import cache_folder
from support.commands import orchestrate
from support.needs import need

IMAGES = {"ORCHESTRATE_IMAGES": "orchestrate-test"}


def docker(*arguments, check=True, **how):
    done = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, **how)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done.stdout.strip()


def need_docker():
    version = shutil.which("docker") and docker("version", "-f", "{{.Server.Version}}", check=False)
    need(version and version[0].isdigit(), "a Docker engine")


@functools.cache
def base():
    need_docker()
    if not docker("images", "--quiet", "orchestrate-test-base"):
        need(
            shutil.which("mmdebstrap") and os.geteuid() == 0, "mmdebstrap and root, to make a base"
        )
    return subprocess.check_output([Path(__file__).with_name("make-base")], text=True).strip()


@functools.cache
def built(name):
    done = orchestrate("image", "build", name, "--base", base(), env=IMAGES)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def base_archive():
    """The base as a file, which is kept, since Apptainer's copy is known by its time."""
    path = cache_folder() / "test-base.tar"
    if not path.exists():
        docker("save", "--output", path, base())
    return path


def trial_containers(*flags):
    return docker("ps", "--quiet", *flags, "--filter", "label=orchestrate.owner").split()
