"""This machine's RDMA ports, and what NCCL needs to use them."""

import ctypes
import os
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from orchestrator.node.system import read_text
from orchestrator.records.hardware import Node, Port
from orchestrator.records.health import Level

DEVICES, PORTS = Path("/dev/infiniband"), Path("/sys/class/infiniband")
NCCL_CONF = Path("/etc/nccl.conf")
# They say where NCCL is, or where it logs, and the worker reads that log.
_NOT_SETTINGS = re.compile(r"NCCL_(DEBUG\w*|VERSION|HOME|CONF_FILE)")
MIN_LOCKED_BYTES = 2**30
NO_FABRIC_MANAGER = "Fabric Manager has not set up its NVSwitches; start nvidia-fabricmanager"
_SYSTEM_NOT_READY = "802"


def rdma_devices() -> list[str]:
    return sorted(
        str(path)
        for path in DEVICES.glob("*")
        if path.is_char_device() and path.name.startswith(("uverbs", "rdma_cm"))
    )


def ports() -> list[Port]:
    """Their error counters are not read, since those of healthy ports are often far from zero."""
    return [
        Port(
            name=folder.parents[1].name + ("" if folder.name == "1" else f":{folder.name}"),
            link_layer=read_text(folder / "link_layer"),
            is_active=read_text(folder / "state").endswith(" ACTIVE"),
            gbps=float(read_text(folder / "rate").partition(" ")[0] or 0),
        )
        for folder in sorted(PORTS.glob("*/ports/*"))
    ]


def nccl_settings() -> dict[str, str]:
    """The site's, in NCCL's order: the environment, then the user's file, then the machine's."""
    own = os.environ.get("NCCL_CONF_FILE") or Path(os.environ.get("HOME", "/"), ".nccl.conf")
    settings: dict[str, str] = {}
    for file in (NCCL_CONF, own):
        settings |= dict(re.findall(r"^(NCCL_\w+)=(.*?)\s*$", read_text(file), re.MULTILINE))
    settings |= {name: value for name, value in os.environ.items() if name.startswith("NCCL_")}
    return {name: settings[name] for name in sorted(settings) if not _NOT_SETTINGS.fullmatch(name)}


def fabric_checks(node: Node) -> Iterator[tuple[Level, str, str]]:
    """For `doctor`."""
    if node.gpus and not node.gpu_problem and _cuda_status() == _SYSTEM_NOT_READY:
        yield "stop", "GPUs", NO_FABRIC_MANAGER
    if node.nccl_settings:
        yield "ok", "NCCL", f"the site's settings are kept: {node.nccl_text}"


def verbs_checks(node: Node) -> Iterator[tuple[Level, str, str]]:
    """For trials that run as processes. Without these, NCCL takes sockets."""
    if not (node.gpus and node.infiniband):
        return
    try:
        ctypes.CDLL("libibverbs.so.1")
    except OSError:
        yield "note", "RDMA", "processes have no libibverbs; install it and ibverbs-providers"
    if 0 <= resource.getrlimit(resource.RLIMIT_MEMLOCK)[0] < MIN_LOCKED_BYTES:
        yield "note", "RDMA", "processes may lock too little memory; set ulimit -l unlimited"


def _cuda_status() -> str:
    """Before Hopper, only CUDA itself tells that Fabric Manager is down."""
    ask = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    try:
        done = subprocess.run([sys.executable, "-c", ask], capture_output=True, timeout=60)
    except subprocess.TimeoutExpired:
        return ""
    return done.stdout.decode().strip()
