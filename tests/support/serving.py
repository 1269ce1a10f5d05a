"""Serving trials: by the worker alone on the mock server, and simulated ones."""

import functools
import json
import subprocess
import sys

from orchestrator.node import layers
from orchestrator.node.environments import CLIENT_LOCK
from orchestrator.node.runtime import WORKER
from support.commands import MODELS

MOCK = f"{sys.executable} {MODELS / 'mock_server.py'} --port {{port}}"

LLAMA = (
    "llama-server -m model.gguf --host {host} --port {port} -t {threads} -np 4 -c 2048 "
    "--no-cache-prompt --cache-ram 0 --offline --no-webui"
)


@functools.cache
def client_layer():
    return str(layers.install(CLIENT_LOCK.read_text(), "{}.{}".format(*sys.version_info), print))


def served(flags="", python=sys.executable, **keys):
    """The worker's reply, with its `log`. A trial that is lost is taken again, as in a run."""
    request = {
        "mode": "serving",
        "engine": "torch",
        "server": f"{MOCK} {flags}",
        "client": client_layer(),
    }
    request |= {"input_tokens": 20, "output_tokens": 11, "level_duration": 1, "stall_timeout": 5}
    for _ in range(3):
        command = [python, WORKER, json.dumps(request | {"timeout": 30} | keys)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.stdout, done.stderr
        reply = json.loads(done.stdout) | {"log": done.stderr}
        if reply["status"] != "lost":
            break
    return reply


def levels_of(flags="", **keys):
    reply = served(flags, **keys)
    assert reply["status"] == "ok", reply
    return reply["timing"]["levels"]


def simulated_timing(case, fixed_ms, each_ms, scale=1):
    """The fields of a server whose TPOT grows with its users."""
    levels = []
    for users in case.params.get("concurrency") or (1, 4, 16, 64, 256):
        tpot = scale * (fixed_ms + each_ms * users)
        values = {
            "output_throughput": 1000 * users / tpot,
            "goodput": 4 * users / tpot,
            "error_share": 0,
        }
        for key, ms in (("tpot", tpot), ("ttft", 5 * tpot), ("latency", 250 * tpot)):
            values |= {f"{key}_p{p}": ms * (0.9, 0.95, 1)[n] for n, p in enumerate((50, 90, 99))}
        levels.append(
            {
                "concurrency": users,
                "requests": 20 * users,
                "values": values,
                "is_overloaded": False,
                "error": None,
            }
        )
    return {"levels": levels, "readings": levels[0]["values"]}
