"""Sends nodes that have no internet what they could not download."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from orchestrator.cluster.fleet import Fleet, answer
from orchestrator.core.values import some
from orchestrator.errors import OrchestrateError
from orchestrator.node.inbox import parcels
from orchestrator.node.supplies import NotFetchedError, Supply, fetched, stamp_of

log = logging.getLogger(__name__)

# Each has a parcel in Ray's object store.
_NODES_AT_ONCE = 4


class Supplier:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._sent: set[tuple[str, str]] = set()
        self._folders: dict[str, Path] = {}

    def ask(self, names: Iterable[str], call: Callable[[str], Any], what: str) -> dict[str, Any]:
        """Each node's answer. One that lacks a supply gets it, and is asked again."""
        answers, waiting = {}, list(names)
        while waiting:
            calls = {name: call(name) for name in waiting}
            self._fleet.wait(calls, what)
            lacking: dict[str, dict[str, NotFetchedError]] = defaultdict(dict)
            for name in calls:
                try:
                    answers[name] = answer(name, calls[name].future().result)
                except NotFetchedError as error:
                    if self._fleet.head.is_embedded or (name, error.supply.place) in self._sent:
                        raise
                    lacking[error.supply.place][name] = error
            for errors in lacking.values():
                first = next(iter(errors.values()))
                if not self.send(first.supply, list(errors)):
                    raise first
            waiting = [name for errors in lacking.values() for name in errors]
        return answers

    def send(self, supply: Supply, names: list[str]) -> bool:
        """False if this machine cannot fetch it either."""
        try:
            folder = self._folders.get(supply.place) or fetched(supply, partial(log.info, "%s"))
        except OrchestrateError as error:
            log.debug("The driver cannot fetch %s either: %s", supply.title, error)
            return False
        self._folders[supply.place] = folder
        stamp = stamp_of(folder)
        if lacking := self._lacking(supply, stamp, names):
            log.info(
                "Sending %s to %s, which cannot download it.",
                supply.title,
                some(sorted(lacking), 8),
            )
        for start in range(0, len(lacking), _NODES_AT_ONCE):
            actors = {name: self._fleet.actors[name] for name in lacking[start:][:_NODES_AT_ONCE]}
            for parcel in itertools.chain(parcels(folder), [None]):
                calls = {name: actors[name].receive.remote(supply.place, parcel) for name in actors}
                self._fleet.gather(calls, supply.title)
        self._sent |= {(name, supply.place) for name in names}
        return not self._lacking(supply, stamp, lacking)

    def _lacking(self, supply: Supply, stamp: str, names: list[str]) -> list[str]:
        calls = {
            name: self._fleet.actors[name].has_supply.remote(supply.place, stamp) for name in names
        }
        return [name for name, has in self._fleet.gather(calls, supply.title).items() if not has]
