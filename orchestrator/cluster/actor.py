"""The one actor on each node."""

import logging
import os
import queue
from logging.handlers import QueueHandler
from typing import Any

import ray

from orchestrator.cluster.exchange import Exchange
from orchestrator.node.agent import SILENCE_SECONDS, Agent, HubModels
from orchestrator.node.locks import wait_until_free
from orchestrator.records.hardware import Allocation
from orchestrator.version import __version__

_RELAYED = ("name", "levelno", "levelname", "msg", "created", "msecs")


class NodeActor(Agent):
    def __init__(self, holder: str) -> None:
        # A Ray of ours has a HOME of its own; Python installs and settings are in the user's.
        if home := os.environ.get("ORCHESTRATE_HOME"):
            os.environ["HOME"] = home
        self._records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
        logger = logging.getLogger("orchestrator")
        logger.setLevel(logging.DEBUG)
        logger.addHandler(QueueHandler(self._records))
        logger.propagate = False
        super().__init__(holder, ray.get_runtime_context().get_node_id())
        self._exchange = Exchange(self.run)

    def heartbeat(self) -> list[dict[str, Any]]:
        """Returns the fields of what the node has logged since the last one."""
        self.hear_from_driver()
        records = [self._records.get() for _ in range(self._records.qsize())]
        return [{key: getattr(record, key) for key in _RELAYED} for record in records]

    def restore(
        self, allocations: list[Allocation], models: HubModels, token: str | None, *preparation: Any
    ) -> list[str]:
        """Takes over from an actor that died, whose locks may take a moment to go."""
        wait_until_free(lambda: self.try_lock(allocations), SILENCE_SECONDS, logging.DEBUG)
        self.fetch(models, token, *preparation[2:])
        return self.prepare(*preparation)

    def exchange(self, requests: bytes) -> bytes:
        return self._exchange(requests)

    def address(self) -> str | None:
        """For trials across nodes, if it is not Ray's."""
        return os.environ.get("ORCHESTRATE_NODE_ADDRESS")

    def version(self) -> str:
        return __version__
