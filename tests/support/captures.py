"""Real machines, from the captures of `nvidia-smi -q -x` beside the project."""

import functools
import json
import os
import subprocess
import sys
import uuid
from xml.etree import ElementTree

from orchestrator.records.hardware import Node
from support.fake_gpus import nvml
from support.needs import shared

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
    "from pathlib import Path; from orchestrator.node import fabric;"
    "import sys; fabric.PORTS = Path(sys.argv[1]);"
    "from orchestrator.node.inventory import take_inventory;"
    "print(take_inventory().model_dump_json())"
)


def _answers(card, index, capability):
    def number(path):
        return float(card.findtext(path).split()[0].rstrip("x"))

    def counted(path):
        return sum(int(item.text) for item in card.findall(path) if item.text.isdigit())

    def errors(span, kind):
        names = [item.tag for item in card.find(f"ecc_errors/{span}") if f"_{kind}" in item.tag]
        return sum(counted(f"ecc_errors/{span}/{name}") for name in names)

    def is_yes(path):
        return card.findtext(path) == "Yes"

    total, used, reserved = (
        int(number(f"fb_memory_usage/{part}")) * 2**20 for part in ("total", "used", "reserved")
    )
    # Only the call's second version leaves the reserve out.
    memory = {
        "by arguments": {"": {"total": total, "used": used + reserved}},
        "else": {"total": total, "used": used},
    }
    ecc = {
        f"{n} {m}": errors(span, kind)
        for n, kind in enumerate(("correctable", "uncorrectable"))
        for m, span in enumerate(("volatile", "aggregate"))
    }
    rows = [counted(f".//remapped_row_{kind}") for kind in ("corr", "unc")]
    retired = [
        counted(f".//{kind}_bit_retirement/retired_count") for kind in ("multiple_single", "double")
    ]
    return {
        "UUID": f"GPU-{uuid.UUID(int=index + 1)}",
        "Name": card.findtext("product_name"),
        "Serial": card.findtext("serial"),
        "MemoryInfo": memory,
        "CudaComputeCapability": capability,
        "EnforcedPowerLimit": 1000 * number("gpu_power_readings/current_power_limit"),
        "MaxPcieLinkGeneration": int(number(".//max_link_gen")),
        "CurrPcieLinkWidth": int(number(".//current_link_width")),
        "CurrPcieLinkGeneration": int(number(".//current_link_gen")),
        "PcieReplayCounter": counted(".//replay_counter"),
        "Temperature": number("temperature/gpu_temp"),
        "PowerUsage": 1000 * number("gpu_power_readings/instant_power_draw"),
        "EccMode": [card.findtext("ecc_mode/current_ecc") == "Enabled"] * 2,
        "TotalEccErrors": {"by arguments": ecc, "else": 0},
        "SramEccErrorStatus": {"bThresholdExceeded": is_yes(".//sram_threshold_exceeded")},
        "RemappedRows": [
            *rows,
            is_yes(".//remapped_row_pending"),
            is_yes(".//remapped_row_failure"),
        ],
        "RetiredPages": {"by arguments": {"0": [0] * retired[0]}, "else": [0] * retired[1]},
        "RetiredPagesPendingStatus": is_yes(".//pending_retirement"),
        "FieldValues": {"230": card.findtext("gpu_recovery_action") != "None"},
        "GpuFabricInfoV": {"state": {"N/A": 0, "Completed": 3}[card.findtext("fabric/state")]},
        "PciInfo": {"busId": card.findtext("pci/pci_bus_id")},
    }


def variables(machine, **first_card):
    """Those that make the simulated NVML answer as the machine's did, but for its first card."""
    log = ElementTree.parse(shared(f"real-hardware/nvidia-smi/{machine}.xml")).getroot()
    cards = [_answers(card, n, MACHINES[machine]) for n, card in enumerate(log.findall("gpu"))]
    cards[0] |= first_card
    return nvml(*cards) | {"FAKE_DRIVER": log.findtext("driver_version")}


@functools.cache
def _inventory(machine, first_card):
    env = os.environ | variables(machine, **json.loads(first_card))
    ports = shared("real-hardware") / ("infiniband" if machine == "h100" else "none")
    return subprocess.check_output([sys.executable, "-c", _INVENTORY, ports], env=env)


def captured(machine, name=None, first_card=None, **changes):
    """The real inventory of it, on a host of the usual size."""
    name = name or machine
    fields = json.loads(_inventory(machine, json.dumps(first_card or {}))) | {
        "name": name,
        "machine": name,
    }
    fields |= {"cores": [[core] for core in range(64)], "memory_mib": 2**20}
    fields["architecture"] = "Linux aarch64" if machine == "gb200" else "Linux x86_64"
    fields["rdma_devices"] = [f"/dev/infiniband/uverbs{n}" for n in range(len(fields["ports"]))]
    for gpu in fields["gpus"]:
        gpu["uuid"] += f"-{name}"
    return Node.model_validate(fields | changes)
