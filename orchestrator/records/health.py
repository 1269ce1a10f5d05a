"""What a node can run in, and what `doctor` says of it."""

from typing import Literal

from orchestrator.records.base import Record


class Health(Record):
    docker_version: str | None = None
    # A problem reads "cause; remedy".
    docker_problem: str | None = None
    toolkit_problem: str | None = None
    # Environments that have a current image, and those that are baked into the node.
    images: list[str] = []
    baked: list[str] = []
    # What is wrong with each installed environment that is damaged.
    damaged: dict[str, str] = {}
    free_gib: dict[str, float] = {}


class Check(Record):
    node: str
    level: Literal["ok", "note", "stop"]
    subject: str
    text: str
