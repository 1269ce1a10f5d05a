"""The real bindings over a simulated NVML, which answers from the JSON in FAKE_NVML.

A GPU is a mapping of call names (without `nvmlDeviceGet`) to answers. Any other call is not
supported, as on a card that lacks the field.
"""

import json
import os
import sysconfig
import time
from pathlib import Path
from types import SimpleNamespace

_source = Path(sysconfig.get_path("purelib"), "pynvml.py")
exec(compile(_source.read_text(), _source, "exec"), globals())
_GPUS = json.loads(os.environ["FAKE_NVML"])
_NOT_SUPPORTED = globals()["NVMLError_NotSupported"]


def _answering(field):
    def call(gpu, *_):
        if field not in gpu:
            raise _NOT_SUPPORTED()
        if field in ("TotalEnergyConsumption", "TotalEccErrors"):  # given as a rate
            return int(time.monotonic() * 1000 * gpu[field])
        return SimpleNamespace(**gpu[field]) if isinstance(gpu[field], dict) else gpu[field]

    return call


for _name in [name for name in globals() if name.startswith("nvmlDeviceGet")]:
    globals()[_name] = _answering(_name.removeprefix("nvmlDeviceGet"))
globals().update(
    nvmlInit=lambda: None,
    nvmlSystemGetDriverVersion=lambda: os.environ.get("FAKE_DRIVER", "595.10"),
    nvmlEventSetCreate=list,
    nvmlDeviceRegisterEvents=lambda gpu, _, events: events.extend(gpu.get("Xids", ())),
    nvmlEventSetWait_v2=lambda events, _: events and SimpleNamespace(eventData=events.pop()),
    nvmlEventSetFree=lambda events: None,
    nvmlDeviceGetCount=lambda: len(_GPUS),
    nvmlDeviceGetHandleByIndex=_GPUS.__getitem__,
    nvmlDeviceGetHandleByUUID=lambda uuid: next(gpu for gpu in _GPUS if gpu.get("UUID") == uuid),
)
