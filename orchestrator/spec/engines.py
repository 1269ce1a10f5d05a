"""The one table of what each engine can do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EngineFacts:
    title: str
    # The pinned environment for each device.
    environments: dict[str, str]
    # The compute capabilities that the pinned build has code for, and the driver that it needs.
    oldest_gpu: tuple[int, int]
    newest_gpu: tuple[int, int]
    oldest_driver: tuple[int, ...]
    # What to do about a GPU outside that range.
    way_out: str


ENGINES = {
    # mxnet-cu112 1.9.1 has machine code for sm_50 to sm_86, which also serves sm_89, and no PTX.
    "mxnet": EngineFacts(
        title="MXNet",
        environments={"cpu": "mxnet-cpu", "gpu": "mxnet-cuda"},
        oldest_gpu=(5, 0),
        newest_gpu=(8, 9),
        oldest_driver=(450, 80, 2),
        way_out="use engine: torch, or a vendor's image: nvcr.io/nvidia/mxnet:24.06-py3",
    ),
}
