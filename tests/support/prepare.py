"""Makes the images and environments that the tests need, side by side rather than in turn."""

from concurrent.futures import ThreadPoolExecutor

from orchestrator.node.environments import ENVIRONMENTS
from orchestrator.node.installing import install
from support.docker import base, built

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        tasks = [pool.submit(install, ENVIRONMENTS[name], print) for name in ("mxnet-cpu", "torch")]
        base()
        tasks += [pool.submit(built, name) for name in ("node", "mxnet-cpu")]
    for task in tasks:
        task.result()
