"""Chooses an engine's build for a kind of hardware, and finds the nodes that it leaves out."""

from dataclasses import replace
from typing import NamedTuple

from orchestrator.planning.kinds import Kind
from orchestrator.planning.preflight import best_build, builds_of, incompatibility
from orchestrator.records.hardware import Gpu, Node


class Usable(NamedTuple):
    # With only the nodes that can run the build, which may be none.
    kind: Kind
    build: str | None = None
    # Why, by the node's name.
    left_out: dict[str, str] = {}


def usable(
    kind: Kind, engine: str, among: list[Kind], stored: str | None, bundled: list[str] | None
) -> Usable:
    """Cards of one name are each other's peers, so they get one build, whatever their kind."""
    first, card = _hardware(kind)[0]
    builds = [b for b in builds_of(engine, card) if bundled is None or b.name in bundled]
    if not builds:
        lack = incompatibility(engine, first, card) or f"the bundle has no {engine} for it"
        return Usable(replace(kind, members=[]), None, {first.name: lack})
    peers = [
        (node, gpu)
        for other in among
        if other.traits["device"] == kind.traits["device"]
        for node, gpu in _hardware(other)
        if node.architecture == first.architecture
    ]
    named = (build for build in builds if build.name == stored)
    build = next(named, None) or best_build(engine, peers, builds)
    left_out = {
        node.name: incompatibility(engine, node, gpu) or reason
        for node, gpu in _hardware(kind)
        if (reason := incompatibility(engine, node, gpu, build))
    }
    members = [member for member in kind.members if member[0].name not in left_out]
    return Usable(replace(kind, members=members), build.name, left_out)


def _hardware(kind: Kind) -> list[tuple[Node, Gpu | None]]:
    return [(node, gpus[0] if gpus else None) for node, gpus in kind.members]
