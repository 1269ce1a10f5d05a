"""Variables that give a command simulated GPUs."""

import json
import shutil
import subprocess
import uuid

from support.commands import ROOT
from support.needs import need

FAKES = ROOT / "tests" / "fakes"


def gpu(index, name="Simulated A100", capability=(8, 0), **answers):
    return {
        "UUID": f"GPU-{uuid.UUID(int=index + 1)}",
        "Name": name,
        "MemoryInfo": {"total": 80 * 2**30, "used": 3 * 2**30},
        "CudaComputeCapability": capability,
        "EnforcedPowerLimit": 400_000,
        "MaxPcieLinkGeneration": 4,
        "CurrPcieLinkWidth": 16,
        "TotalEnergyConsumption": 250,
        "ClockInfo": 1410,
        "Temperature": 61,
        "UtilizationRates": {"gpu": 97},
        "CurrentClocksThrottleReasons": 0,
        "ComputeRunningProcesses": [1],
    } | answers


def nvml(*gpus):
    return {"PYTHONPATH": str(FAKES / "nvml"), "FAKE_NVML": json.dumps(gpus)}


def build_libcuda(folder):
    need(shutil.which("cc"), "a C compiler")
    library = folder / "libcuda.so.1"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, FAKES / "libcuda.c"], check=True)
    return library
