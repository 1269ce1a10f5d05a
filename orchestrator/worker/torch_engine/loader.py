"""Real data through PyTorch's DataLoader."""

from __future__ import annotations

from typing import Any

import torch

from ..feeding import Feeder, Pillow
from ..workloads.network import NetworkRequest


def make_feeder(request: NetworkRequest) -> Feeder:
    def make_loader(samples: Any, order: Any) -> Any:
        workers = request.data_workers
        return torch.utils.data.DataLoader(
            samples,
            batch_sampler=order,
            num_workers=workers,
            persistent_workers=bool(workers),
            multiprocessing_context="fork" if workers else None,
            pin_memory=request.device == "gpu",
        )

    return Feeder(request, Pillow(), make_loader)
