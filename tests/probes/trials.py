"""Runs many trials on one import of an engine, each in a child of this process."""

import importlib
import json
import os
import site

from orchestrator.worker import failures, main, workloads
from orchestrator.worker.startup import Startup


def replies(requests, imports, layer=None):
    if layer:
        site.addsitedir(layer)
    for name in imports:
        importlib.import_module(name)
    return {name: _reply(keys) for name, keys in requests.items()}


def _reply(keys):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        request = workloads.parse_request({"warmup": 1, "steps": 2, "batch_size": 2} | keys)
        try:
            reply = {"status": "ok", **main.run(request, Startup.of(request))}
        except Exception as error:
            reply = failures.describe(error, request)
        os.write(writing, json.dumps(reply).encode())
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as answer:
        text = answer.read()
    os.waitpid(child, 0)
    return json.loads(text or '{"status": "crashed"}')
