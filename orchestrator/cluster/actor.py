"""The one actor on each node."""

import os
from typing import Any

from orchestrator.node.agent import SILENCE_SECONDS, Agent
from orchestrator.node.locks import wait_until_free
from orchestrator.records.hardware import Seat
from orchestrator.version import __version__


class NodeActor(Agent):
    def __init__(self, holder: str) -> None:
        # An embedded Ray has a HOME of its own; Python installs and settings are in the user's.
        if home := os.environ.get("ORCHESTRATE_HOME"):
            os.environ["HOME"] = home
        super().__init__(holder)

    def restore(self, seats: list[Seat], *order: Any) -> list[str]:
        """Takes over from an actor that died, whose locks may take a moment to go."""
        wait_until_free(lambda: self.try_lock(seats), SILENCE_SECONDS, lambda _: None)
        return self.prepare(*order)

    def version(self) -> str:
        return __version__
