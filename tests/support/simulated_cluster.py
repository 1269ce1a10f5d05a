"""Real Ray nodes on loopback, whose GPUs and workers are simulated.

Run as a program, this is the `orchestrate` command with such nodes. A trial sleeps for its
case's `env.SECONDS`.
"""

import contextlib
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from orchestrator.cluster.actor import NodeActor
from orchestrator.cluster.connect import embedded
from orchestrator.records.health import Health
from orchestrator.records.trial import Outcome, Place, Telemetry
from support import simulated

COMMAND = [sys.executable, "-m", "support.simulated_cluster"]
SPEEDS = {"Simulated A": 1000, "Simulated B": 1500}


class SimulatedActor(NodeActor):
    def __init__(self, holder):
        super().__init__(holder)
        name, gpus, kind = os.environ["SIMULATED_NODE"].split(",")
        self._node = simulated.node(name, int(gpus), 2 * int(gpus), kind)

    def health(self):
        return Health()

    def try_lock(self, seats):
        return None

    def prepare(self, needs, *_):
        return ["simulated"] * len(needs)

    def run(self, order):
        time.sleep(float(order.case.env.get("SECONDS", 0)))
        gpus = [gpu for gpu in self._node.gpus if gpu.uuid in order.seat.gpus]
        speed = SPEEDS[gpus[0].name] * order.case.devices * random.gauss(1, 0.005)
        readings = {"power_w": 250, "clock_mhz": 1410, "temperature_c": 60, "utilisation": 0.97}
        readings |= {"memory_mib": 4096, "throttled": {}, "processes": 1}
        place = Place(
            node=order.seat.node,
            cpu=self._node.cpu,
            gpus=gpus,
            driver=None,
            runtime="process",
            environment="simulated",
            beside=0,
            telemetry=[Telemetry(uuid=gpu.uuid, **readings) for gpu in gpus],
        )
        return Outcome(reply=simulated.reply(order.case, "ok", speed), place=place, log="simulated")


@contextlib.contextmanager
def cluster(nodes, gpus):
    """Yields the variables and the option that reach it. Half of its nodes are of each kind."""
    tests = {"PYTHONPATH": str(Path(__file__).parents[1])}
    with embedded(0, cpus=0) as address, contextlib.ExitStack() as stack:
        import ray

        for index in range(nodes):
            own = {"SIMULATED_NODE": f"n{index},{gpus},{list(SPEEDS)[index % 2]}"}
            raylet = subprocess.Popen(
                [
                    *(Path(sys.executable).with_name("ray"), "start", "--block"),
                    *(f"--address={address}", "--node-ip-address=127.0.0.1"),
                    *("--num-cpus=0", f"--num-gpus={gpus}", f"--object-store-memory={80 * 2**20}"),
                    *("--min-worker-port=0", "--max-worker-port=0", "--include-log-monitor=false"),
                ],
                env=os.environ | tests | own,
                stdout=subprocess.DEVNULL,
            )
            stack.enter_context(raylet)
            stack.callback(raylet.terminate)
            while len(ray.nodes()) < index + 2:
                assert raylet.poll() is None, "a node did not start"
                time.sleep(0.2)
        yield tests, f"--address={address}"


if __name__ == "__main__":
    from orchestrator.cli.main import main
    from orchestrator.cluster import fleet
    from support.simulated_cluster import SimulatedActor

    fleet.NodeActor = SimulatedActor
    main()
