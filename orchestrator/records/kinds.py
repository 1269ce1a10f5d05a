"""What makes a kind of hardware, and what it is called."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from orchestrator.records.hardware import Gpu, Node


def _names_a_device(traits: dict[str, str]) -> dict[str, str]:
    if "device" not in traits:
        raise ValueError("a kind must name its device")
    return traits


# Devices are of one kind when all their traits are equal. `device` comes first.
Traits = Annotated[dict[str, str], AfterValidator(_names_a_device)]


def host(node: Node) -> str:
    return f"{node.cpu} ({len(node.cores)} {'core' if len(node.cores) == 1 else 'cores'})"


def traits_of(node: Node, gpu: Gpu | None) -> Traits:
    if gpu is None:
        return {"device": host(node)}
    return {
        "device": gpu.name,
        "memory": f"{round(gpu.memory_mib / 1024)} GiB" if gpu.memory_mib else "unknown memory",
        "power limit": f"{gpu.power_limit_w:g} W" if gpu.power_limit_w else "unknown power limit",
        "PCIe link": f"PCIe {gpu.pcie_generation or '?'} x{gpu.pcie_width or '?'}",
        "NVLink": f"{gpu.nvlinks} NVLinks" if gpu.nvlinks else "no NVLink",
        "host CPU": host(node),
    }


def kind_name(traits: Traits, among: Iterable[Traits]) -> str:
    """The device's name, and whatever tells this kind from others of that name."""
    namesakes = [other for other in among if other["device"] == traits["device"]]
    telling = [
        trait
        for key, trait in list(traits.items())[1:]
        if traits not in namesakes or any(other.get(key) != trait for other in namesakes)
    ]
    return f"{traits['device']} [{', '.join(telling)}]" if telling else traits["device"]
