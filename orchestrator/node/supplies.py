"""Supplies: what a node would download, as a folder that another machine can bring it instead.

The driver sends them to nodes that have no internet, and a bundle holds all that its job needs.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypeVar

from orchestrator.errors import OrchestrateError
from orchestrator.node.cache import cache_folder, make_once
from orchestrator.node.relay import Say

T = TypeVar("T")
# A bundle sets it. Nothing is downloaded then.
OFFLINE = "ORCHESTRATE_OFFLINE"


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
    if folder.is_dir() and (supply.is_pinned or is_offline()):
        return use(folder)
    try:
        if is_offline():
            raise _not_in_bundle(supply)
        return online()
    except OrchestrateError as error:
        if not folder.is_dir():
            raise NotFetchedError(str(error), supply) from None
    return use(folder)


def _not_in_bundle(supply: Supply) -> OrchestrateError:
    return OrchestrateError(
        f"The bundle lacks {supply.title}. Make it again, with the settings that you run it with."
    )
