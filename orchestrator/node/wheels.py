"""The wheels of a lock, fetched by this machine's pip, so that its index, proxy and CA apply."""

import hashlib
import platform
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.errors import OrchestrateError
from orchestrator.node.environments import OLDEST_GLIBC, Environment
from orchestrator.node.relay import Say, relay


@dataclass(frozen=True)
class Wheels:
    name: str
    lock: str = field(repr=False)
    python: str
    # The minor version of the oldest C library that they must run on.
    glibc: int = OLDEST_GLIBC
    size: str = ""
    machine: str = field(default_factory=platform.machine)
    is_pinned = True

    @classmethod
    def of(cls, environment: Environment, python: str) -> "Wheels":
        lock = environment.lock.read_text()
        return cls(environment.name, lock, python, environment.glibc, environment.size)

    @property
    def title(self) -> str:
        return f"the wheels of {self.name}"

    @property
    def place(self) -> str:
        digest = hashlib.sha256(self.lock.encode()).hexdigest()[:12]
        return f"wheels/{self.name}-{digest}-python{self.python}-{self.machine}"

    def fetch(self, folder: Path, say: Say) -> None:
        say(f"Fetching {self.title}{f' (about {self.size})' if self.size else ''}.")
        folder.mkdir()
        (folder / "lock.txt").write_text(self._lock_for_its_python())
        systems = [f"manylinux_2_{minor}" for minor in range(self.glibc, 4, -1)]
        systems += ["manylinux2014", "manylinux2010", "manylinux1"]
        command = [
            *(sys.executable, "-m", "pip", "download", "--dest", ".", "--no-deps"),
            *("--only-binary", ":all:", "--python-version", self.python, "--progress-bar", "off"),
            *(f"--platform={system}_{self.machine}" for system in systems),
            *("--require-hashes", "-r", "lock.txt"),
        ]
        if failure := relay(command, folder, say):
            raise OrchestrateError(f"pip could not fetch {self.title}:\n{failure}")

    def _lock_for_its_python(self) -> str:
        """pip would evaluate the markers for the Python that it runs on."""
        from packaging.markers import Marker

        target = {"python_version": self.python, "python_full_version": f"{self.python}.99"}

        def decide(match: re.Match[str]) -> str:
            applies = Marker(match["marker"]).evaluate(target | {"platform_machine": self.machine})
            return f"{match['pin']} {match['hashes']}\n" if applies else ""

        pattern = r"^(?P<pin>\w\S+) ; (?P<marker>.+?) (?P<hashes>--hash.*)\n"
        return re.sub(pattern, decide, re.sub(r" \\\n\s*", " ", self.lock), flags=re.MULTILINE)


def only_from(folder: Path) -> list[str]:
    """The options that keep uv to a folder of wheels."""
    return ["--offline", "--no-index", "--find-links", str(folder)]
