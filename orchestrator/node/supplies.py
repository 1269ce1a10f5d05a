"""Supplies: what a node would download, as a folder that another machine can bring it instead.

The driver sends them to nodes that have no internet, and a bundle holds all that its job needs.
"""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, files_in, make_once
from orchestrator.node.relay import Say
from orchestrator.node.system import read_text

T = TypeVar("T")
# A bundle sets it. Nothing is downloaded then.
OFFLINE = "ORCHESTRATE_OFFLINE"
# The list of a bundle's files.
CHECKSUMS = "SHA256SUMS"
_run_name: str | None = None


class Supply(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def place(self) -> str:
        """Its folder, below the cache."""

    @property
    def is_pinned(self) -> bool:
        """Whether a later download would be the same."""

    def fetch(self, folder: Path, say: Say) -> None:
        """Makes the folder, on a machine that has a network."""


class NotFetchedError(OrchestrateError):
    def __init__(self, message: str, supply: Supply) -> None:
        super().__init__(message, supply)
        self.supply = supply

    def __str__(self) -> str:
        return str(self.args[0])


def is_offline() -> bool:
    return bool(os.environ.get(OFFLINE))


def is_in_bundle(path: str) -> bool:
    return is_offline() and Path(path).is_relative_to(cache_folder())


def fetched(supply: Supply, say: Say) -> Path:
    """The supply's folder in this machine's cache, for sending or packing."""

    def make(folder: Path) -> None:
        if is_offline():
            raise _not_in_bundle(supply)
        supply.fetch(folder, say)

    is_current = supply.is_pinned or is_offline()
    return make_once(cache_folder() / supply.place, lambda _: is_current, make, say)


def online_or_supplied(supply: Supply, online: Callable[[], T], use: Callable[[Path], T]) -> T:
    """Raises `NotFetchedError` if neither way works, so that the driver can send the supply."""
    folder = cache_folder() / supply.place
    # What is not pinned may be left from another run, unless this is the bundle's own cache.
    is_bundled = is_offline() and (cache_folder() / CHECKSUMS).exists()
    is_current = supply.is_pinned or is_bundled or read_text(_note(supply.place)) == _run_name
    if folder.is_dir() and is_current:
        return use(folder)
    try:
        if is_offline():
            raise _not_in_bundle(supply)
        return online()
    except OrchestrateError as error:
        raise NotFetchedError(str(error), supply) from None


def begin_run(name: str) -> None:
    global _run_name
    _run_name = name


def stamp_of(folder: Path) -> str:
    """Equal for equal supplies. A large file has a hash in its path, or in a small file."""
    digest = hashlib.sha256()
    for path in files_in(folder):
        digest.update(os.fsencode(f"{path.relative_to(folder)} {path.stat().st_size}\0"))
        if path.stat().st_size < 2**20:
            digest.update(path.read_bytes())
    return digest.hexdigest()


def keep_if_current(place: str, stamp: str) -> bool:
    """Whether this machine has the driver's supply already. Any other copy is removed."""
    if is_same := stamp_of(cache_folder() / place) == stamp:
        _note(place).write_text(_run_name or "")
    else:
        shutil.rmtree(cache_folder() / place, ignore_errors=True)
    return is_same


def _note(place: str) -> Path:
    """It names the last run that the supply was current for."""
    return cache_folder() / f"{place}.run"


def _not_in_bundle(supply: Supply) -> OrchestrateError:
    return OrchestrateError(
        f"The bundle lacks {supply.title}. Make it again, with the settings that you run it with."
    )
