"""Real machines, from the captures of `nvidia-smi -q -x` beside the project."""

import functools
import json
import os
import subprocess
import sys
import uuid
from xml.etree import ElementTree

from orchestrator.records.hardware import Node
from support.commands import ROOT
from support.fake_gpus import nvml
from support.needs import need

CAPTURES = ROOT.parent / "shared" / "real-hardware"
# A capture does not have the compute capability.
MACHINES = {
    "t4": (7, 5),
    "a100": (8, 0),
    "l40s": (8, 9),
    "h100": (9, 0),
    "b200": (10, 0),
    "gb200": (10, 0),
}
_INVENTORY = (
    "from orchestrator.node.inventory import take_inventory;"
    "print(take_inventory().model_dump_json())"
)


def _answers(card, index, capability):
    def number(path):
        return float(card.findtext(path).split()[0].rstrip("x"))

    memory = {part: int(number(f"fb_memory_usage/{part}")) * 2**20 for part in ("total", "used")}
    return {
        "UUID": f"GPU-{uuid.UUID(int=index + 1)}",
        "Name": card.findtext("product_name"),
        "Serial": card.findtext("serial"),
        "MemoryInfo": memory,
        "CudaComputeCapability": capability,
        "EnforcedPowerLimit": 1000 * number("gpu_power_readings/current_power_limit"),
        "MaxPcieLinkGeneration": int(number(".//max_link_gen")),
        "CurrPcieLinkWidth": int(number(".//current_link_width")),
        "PciInfo": {"busId": card.findtext("pci/pci_bus_id")},
    }


def variables(machine):
    """Those that make the simulated NVML answer as the machine's did."""
    need(CAPTURES.is_dir(), "the captures in ../shared/real-hardware")
    log = ElementTree.parse(CAPTURES / "nvidia-smi" / f"{machine}.xml").getroot()
    cards = [_answers(card, n, MACHINES[machine]) for n, card in enumerate(log.findall("gpu"))]
    return nvml(*cards) | {"FAKE_DRIVER": log.findtext("driver_version")}


@functools.cache
def _inventory(machine):
    env = os.environ | variables(machine)
    return subprocess.check_output([sys.executable, "-c", _INVENTORY], env=env)


def captured(machine, name=None, **changes):
    """The real inventory of it, on a host of the usual size."""
    name = name or machine
    fields = json.loads(_inventory(machine)) | {"name": name, "machine": name}
    fields |= {"cores": [[core] for core in range(64)], "memory_mib": 2**20}
    fields["architecture"] = "Linux aarch64" if machine == "gb200" else "Linux x86_64"
    for gpu in fields["gpus"]:
        gpu["uuid"] += f"-{name}"
    return Node.model_validate(fields | changes)
