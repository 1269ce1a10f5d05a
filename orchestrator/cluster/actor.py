"""The one actor on each node."""

import os

from orchestrator.node.agent import Agent
from orchestrator.version import __version__


class NodeActor(Agent):
    def __init__(self, holder: str) -> None:
        # An embedded Ray has a HOME of its own; Python installs and settings are in the user's.
        if home := os.environ.get("ORCHESTRATE_HOME"):
            os.environ["HOME"] = home
        super().__init__(holder)

    def version(self) -> str:
        return __version__
