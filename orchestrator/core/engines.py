"""The one table of what each engine can do."""

from dataclasses import dataclass

from orchestrator.core import catalog


@dataclass(frozen=True)
class EngineFacts:
    title: str
    models: frozenset[str]
    # The first is the default. Another engine's style is taken as the default too.
    apis: tuple[str, ...]
    # By device, each precision with the compute capability that it needs.
    dtypes: dict[str, dict[str, tuple[int, int]]]
    # The pinned environment for each device.
    environments: dict[str, str]
    # The compute capabilities that the pinned build has code for, and the driver that it needs.
    oldest_gpu: tuple[int, int]
    newest_gpu: tuple[int, int]
    oldest_driver: tuple[int, ...]
    # What to do about a GPU outside that range.
    hint: str


def _anywhere(*dtypes: str) -> dict[str, tuple[int, int]]:
    return dict.fromkeys(("float32", "tf32", *dtypes), (0, 0))


ENGINES = {
    "mxnet": EngineFacts(
        title="MXNet",
        models=frozenset({*catalog.ZOO, *catalog.STUDIES}),
        apis=("hybrid", "imperative", "block", "symbol_block", "module", "executor"),
        dtypes={"cpu": _anywhere(), "gpu": _anywhere("float16", "amp")},
        environments={"cpu": "mxnet-cpu", "gpu": "mxnet-cuda"},
        # mxnet-cu112 1.9.1 has machine code for sm_50 to sm_86, which serves sm_89, and no PTX.
        oldest_gpu=(5, 0),
        newest_gpu=(8, 9),
        # Operator fusion loads PTX from NVRTC 11.8, which older drivers cannot compile.
        oldest_driver=(520,),
        hint="use engine: torch, or a vendor's image: nvcr.io/nvidia/mxnet:24.06-py3",
    ),
    "torch": EngineFacts(
        title="PyTorch",
        models=frozenset({*catalog.SHARED, *catalog.TORCHVISION, *catalog.TRANSFORMERS}),
        apis=("eager", "compile"),
        dtypes={
            "cpu": _anywhere("bfloat16", "amp"),
            "gpu": _anywhere("float16", "amp") | {"bfloat16": (8, 0)},
        },
        environments={"cpu": "torch", "gpu": "torch"},
        # Built with CUDA 13 for sm_75, 80, 86, 90, 100 and 120.
        oldest_gpu=(7, 5),
        newest_gpu=(12, 1),
        oldest_driver=(580,),
        hint="use engine: mxnet on an older GPU, or an image whose PyTorch has code for it",
    ),
}
