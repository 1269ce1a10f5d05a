"""This very orchestrate, with its Python and packages, as folders that run on another machine."""

import hashlib
import shutil
import sys
import tarfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from uv import find_uv_bin

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, files_in, make_once
from orchestrator.node.portable_python import PortablePython
from orchestrator.node.relay import Say
from orchestrator.node.supplies import Supply
from orchestrator.shipped import PACKAGE, shipped

DISTRIBUTION = "orchestrate-gpu"
# A node that only measures does without these, which are half of all.
_FOR_REPORTS = {"scipy", "vl-convert-python"}


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]


@dataclass(frozen=True)
class Packages:
    # Each as `name==version`.
    pins: tuple[str, ...]
    title = "orchestrate's packages"
    is_pinned = True

    @property
    def place(self) -> str:
        return f"programs/packages-{_digest(sys.version.encode(), *map(str.encode, self.pins))}"

    def fetch(self, folder: Path, say: Say) -> None:
        for name in (pin.partition("==")[0] for pin in self.pins):
            files = {
                str(file): Path(file.locate())
                for file in metadata.files(name) or ()
                if file.parts[0] != ".." and file.suffix != ".pyc"
            }
            if name == "uv":  # where it looks after `pip install --target`
                files["bin/uv"] = Path(find_uv_bin())
            _copy(files, folder)


class Product:
    title = "orchestrate"
    is_pinned = True

    def __init__(self) -> None:
        folders = {"": PACKAGE, "jobs/": shipped("jobs"), "docker/": shipped("docker")}
        self._files = {
            f"{PACKAGE.name}/{prefix}{path.relative_to(folder)}": path
            for prefix, folder in folders.items()
            for path in files_in(folder)
            if path.suffix != ".pyc"
        }
        self._files["__main__.py"] = PACKAGE / "__main__.py"
        contents = (name.encode() + path.read_bytes() for name, path in sorted(self._files.items()))
        self.place = f"programs/orchestrate-{_digest(*contents)}"

    def fetch(self, folder: Path, say: Say) -> None:
        _copy(self._files, folder)
        # So that a copy can be copied on.
        own = metadata.distribution(DISTRIBUTION)
        info = folder / f"{DISTRIBUTION.replace('-', '_')}-{own.version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(own.read_text("METADATA") or "", encoding="utf-8")


def _copy(files: dict[str, Path], folder: Path) -> None:
    for name, path in files.items():
        if path.is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / name)


def _needed(without: set[str]) -> set[str]:
    """Our installed dependencies and theirs, as pins."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    pins, seen, waiting = set(), set[tuple[str, str]](), [(DISTRIBUTION, "")]
    while waiting:
        name, extra = waiting.pop()
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            raise OrchestrateError(
                f"{name} is not installed in this Python, so it cannot be copied. "
                "Install orchestrate with pip or uv."
            ) from None
        if name != DISTRIBUTION:
            pins.add(f"{name}=={distribution.version}")
        for need in map(Requirement, distribution.requires or ()):
            needed = str(canonicalize_name(need.name))
            if needed not in without and (
                not need.marker or need.marker.evaluate({"extra": extra})
            ):
                new = {(needed, wanted) for wanted in ("", *need.extras)} - seen
                seen |= new
                waiting += new
    return pins


def programs(with_reports: bool) -> list[Supply]:
    """The Python first, and the product second."""
    for_nodes = _needed(_FOR_REPORTS)
    groups = [for_nodes, _needed(set()) - for_nodes] if with_reports else [for_nodes]
    return [PortablePython.own(), Product(), *(Packages(tuple(sorted(pins))) for pins in groups)]


def shell_setup(parts: list[Supply]) -> str:
    """One line of sh. Given `$cache`, it sets `$python` and `$product`, and what they need."""
    python, *paths = (f"$cache/{part.place}" for part in parts)
    return (
        f'python="{python}/bin/python"; product="{paths[0]}"; unset PYTHONHOME; '
        f'export PYTHONNOUSERSITE=1 PYTHONPATH="{":".join(paths)}" '
        f'LD_LIBRARY_PATH="{python}/lib${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"'
    )


def archive(part: Supply, say: Say) -> Path:
    """A tar.gz of it, which is kept."""

    def pack(folder: Path) -> None:
        folder.mkdir()
        part.fetch(folder / "files", say)
        with tarfile.open(folder / "files.tar.gz", "w:gz", compresslevel=1) as file:
            file.add(folder / "files", ".")
        shutil.rmtree(folder / "files")

    home = cache_folder() / "archives" / Path(part.place).name
    return make_once(home, Path.is_dir, pack, say) / "files.tar.gz"
