"""Images as sandbox folders in the cache, which need no FUSE, and environments beside them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.images import image_path
from orchestrator.errors import OrchestrateError
from orchestrator.node.apptainer.command import Exec, mount, program, variables
from orchestrator.node.cache import cache_folder, make_once
from orchestrator.node.containers.images import SavedImage
from orchestrator.node.environments import LINK_LIBRARIES, Environment, chosen_base
from orchestrator.node.relay import Say, relay
from orchestrator.node.supplies import fetched, is_offline, online_or_supplied
from orchestrator.node.wheels import Wheels
from orchestrator.shipped import shipped

# Where a container has the pinned environment.
ENVIRONMENT = "/orchestrate-environment"
# They have the time of the build.
_NOT_CONTENT = (".singularity.d/labels.json", ".singularity.d/Singularity")


class Image(NamedTuple):
    path: Path
    # Equal for equal content.
    digest: str


def _home(key: str) -> Path:
    return cache_folder() / "apptainer" / hashlib.sha256(key.encode()).hexdigest()[:12]


def unpacked() -> Iterator[Path]:
    return (path.with_name("root") for path in cache_folder().glob("apptainer/*/digest"))


def obtain(name: str, file: str | None, say: Say) -> Image:
    """`file` is where the image is, if its name is a path."""
    if file := file or image_path(name):
        path = Path(file).absolute()
        if not path.exists():
            raise OrchestrateError(f"image: {path} is not on this node. Put it on a shared disk.")
        if ":" not in name:
            return Image(path, _digest(path))
        key, source = f"{path} {path.stat().st_mtime_ns}", f"{name.partition(':')[0]}:{path}"
    else:
        key, source = name, name if "://" in name else f"docker://{name}"
    saved = SavedImage(source.removeprefix("docker://"))
    if is_offline() and source.startswith("docker://"):  # not what the name meant in another run
        key = online_or_supplied(saved, str, lambda folder: (folder / "digest").read_text())

    def build(folder: Path, source: str) -> None:
        command = [program() or "", "build", "--fix-perms", "--sandbox", "root", source]
        if failure := relay(command, folder, say):
            raise OrchestrateError(
                f"Apptainer could not get {name}:\n{failure}\nCheck the name. With no internet, "
                "run `apptainer pull` elsewhere, and give the SIF file as the image."
            )

    def make(folder: Path) -> None:
        say(f"Unpacking {name} for Apptainer (once).")
        folder.mkdir()
        if source.startswith("docker://"):
            online_or_supplied(
                saved,
                lambda: build(folder, source),
                lambda sent: build(folder, f"docker-archive:{sent / saved.file}"),
            )
        else:
            build(folder, source)
        (folder / "digest").write_text(_digest(folder / "root"))

    home = make_once(_home(key), lambda folder: (folder / "digest").exists(), make, say)
    return Image(home / "root", (home / "digest").read_text())


def _digest(image: Path) -> str:
    digest = hashlib.sha256()
    walk = os.walk(image)
    paths = sorted(Path(folder, name) for folder, _, names in walk for name in names) or [image]
    for path in paths:
        if (name := str(path.relative_to(image))) in _NOT_CONTENT:
            continue
        digest.update(os.fsencode(name) + b"\0")
        if path.is_symlink() and path != image:
            digest.update(os.fsencode(path.readlink()))
        elif path.is_file() and os.access(path, os.R_OK):
            with path.open("rb") as file:
                while chunk := file.read(2**20):
                    digest.update(chunk)
    return digest.hexdigest()


def _environment_home(environment: Environment) -> Path:
    return _home(f"{environment.folder_name} {chosen_base(environment.base)}")


def is_built(environment: Environment) -> bool:
    return _environment_home(environment).is_dir()


def install(environment: Environment, base: Image, container: Exec, python: str, say: Say) -> Path:
    """As the Dockerfile does, but into a folder that is mounted over the base."""
    environment.check_base(python, "Set ORCHESTRATE_BASE_IMAGE to another.")

    def make(folder: Path) -> None:
        wheels = Wheels.of(environment, python)
        source = online_or_supplied(wheels, lambda: fetched(wheels, say), Path)
        say(f"Installing {environment.name} for Apptainer (once).")
        for part in ("files", "work"):
            (folder / part).mkdir(parents=True)
        options = ["--workdir", str(folder / "work"), *mount(source, "/tmp/wheels")]
        options += mount(folder / "files", ENVIRONMENT, is_writable=True)
        for script in (shipped("docker") / "install.sh", LINK_LIBRARIES):
            options += mount(script, f"/tmp/{script.name}")
        command = container.command(options, "sh", "/tmp/install.sh", "/tmp/wheels", ENVIRONMENT)
        if failure := relay(["env", "-i", *_settings(), *command], folder, say):
            raise OrchestrateError(f"Could not install {environment.name}:\n{failure}")
        (folder / "base").write_text(base.digest)

    def is_current(folder: Path) -> bool:
        return (folder / "base").exists() and (folder / "base").read_text() == base.digest

    return make_once(_environment_home(environment), is_current, make, say) / "files"


def _settings() -> list[str]:
    return [f"{name}={value}" for name, value in variables({}).items()]
