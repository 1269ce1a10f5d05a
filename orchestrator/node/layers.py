"""A job's `requirements`, installed into a folder that lies over an engine's environment.

One folder serves both runtimes: a container has it mounted, so no image is built for it.
"""

import hashlib
import platform
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, make_once
from orchestrator.node.environments import ENVIRONMENTS, OLDEST_GLIBC, PINNED_LAYERS
from orchestrator.node.environments.integrity import layer_damage
from orchestrator.node.relay import Say, relay
from orchestrator.node.supplies import online_or_supplied
from orchestrator.node.wheels import Wheels, only_from
from orchestrator.records.run import Software, pins_in

_PLATFORM = ("--python-platform", f"{platform.machine()}-manylinux_2_{OLDEST_GLIBC}")
# The CUDA build has another name, and a package that asks for this one would hide it.
_ALSO_THE_ENGINES = ("mxnet",)


@dataclass(frozen=True)
class Resolution:
    """The lock of a job's requirements, as a supply."""

    software: Software
    python: str
    title = "the versions of the requirements"
    is_pinned = False

    @property
    def place(self) -> str:
        return f"locks/{self.software.name}-python{self.python}"

    def fetch(self, folder: Path, say: Say) -> None:
        folder.mkdir()
        (folder / "lock.txt").write_text(_resolve(self.software, self.python, say))


def resolve(software: Software, python: str, say: Say) -> str:
    """Returns a hashed lock of what the requirements add to the engine's own packages."""
    return pinned_lock(software) or online_or_supplied(
        Resolution(software, python),
        lambda: _resolve(software, python, say),
        lambda folder: (folder / "lock.txt").read_text(),
    )


def pinned_lock(software: Software) -> str | None:
    """If only our own workloads have asked for packages."""
    if PINNED_LAYERS.keys() >= set(software.requirements) and software.base.startswith("torch"):
        return "".join(PINNED_LAYERS[name].read_text() for name in software.requirements)
    return None


def wheels_of(lock: str, python: str) -> Wheels:
    return Wheels("requirements", lock, python)


def _resolve(software: Software, python: str, say: Say) -> str:
    pins = pins_in(ENVIRONMENTS[software.base].lock.read_text())
    say(f"Resolving the requirements for {software.base}.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "requirements.txt").write_text("\n".join(software.requirements))
        (folder / "engine.txt").write_text("\n".join(pins))
        # What is in the output already is preferred, so these stay at our versions.
        (folder / "lock.txt").write_text("".join(map(Path.read_text, PINNED_LAYERS.values())))
        own = [*(pin.partition("==")[0] for pin in pins), *_ALSO_THE_ENGINES]
        command = [
            *(find_uv_bin(), "pip", "compile", "requirements.txt", "--output-file", "lock.txt"),
            *("--constraint", "engine.txt", *(f"--no-emit-package={name}" for name in own)),
            *("--python", sys.executable, "--python-version", python, *_PLATFORM),
            *("--generate-hashes", "--no-header", "--no-annotate", "--quiet"),
        ]
        if failure := relay(command, folder, say):
            raise OrchestrateError(_why_unresolved(software, pins, failure))
        options = [line for line in software.requirements if line.startswith("-")]
        return "\n".join([*options, (folder / "lock.txt").read_text()])


def _why_unresolved(software: Software, pins: list[str], failure: str) -> str:
    said = " ".join(re.sub(r"[×╰─▶├│]", " ", failure).split())
    if clashing := [pin for pin in pins if pin in said]:
        return (
            f"The requirements conflict with the {software.base} environment, which pins "
            f"{', '.join(clashing)}. Loosen or remove your own pin, or bring a whole environment "
            f"with python or image. The resolver said: {said}"
        )
    return (
        f"The requirements cannot be resolved: {said} "
        "Check their names. For a mirror set UV_DEFAULT_INDEX; for a private CA, SSL_CERT_FILE."
    )


def install(lock: str, python: str, say: Say) -> Path:
    """Returns the layer's folder, for this version of Python. A damaged one is installed again."""
    digest = hashlib.sha256(lock.encode()).hexdigest()[:12]

    def make(folder: Path) -> None:
        say("Installing the requirements (once).")
        (folder / "packages").mkdir(parents=True)
        (folder / "lock.txt").write_text(lock)
        online_or_supplied(
            wheels_of(lock, python),
            lambda: run_uv(folder, []),
            lambda wheels: run_uv(folder, only_from(wheels)),
        )

    def run_uv(folder: Path, options: list[str]) -> None:
        command = [
            *(find_uv_bin(), "pip", "install", "--target", "packages", "-r", "lock.txt"),
            *("--python", sys.executable, "--python-version", python, *_PLATFORM, *options),
            # A copy, so that an edit to the layer cannot reach uv's cache.
            *("--no-deps", "--compile-bytecode", "--link-mode", "copy"),
        ]
        if failure := relay(command, folder, say):
            raise OrchestrateError(f"Could not install the requirements:\n{failure}")

    home = cache_folder() / "layers" / f"{digest}-python{python}-{platform.machine()}"
    return make_once(home, lambda folder: not layer_damage(folder), make, say) / "packages"
