"""Made-up targets for detectors of torchvision's kind, which cannot train without them."""

from __future__ import annotations

from typing import Any

import torch

from ..calls import Call
from .modules import forward_parameters

BOXES = 2


def needs_targets(model: Any, inputs: dict[Any, Any]) -> bool:
    is_torchvisions = any(
        base.__module__.startswith("torchvision.models.detection") for base in type(model).__mro__
    )
    names = [item.name for item in forward_parameters(model)]
    return len(inputs) == 1 and "targets" in names and (is_torchvisions or names[0] == "images")


def call_with_targets(model: Any, images: Any) -> Call:
    height, width = images.shape[-2:]
    corners = torch.tensor([[0.1, 0.1, 0.6, 0.6], [0.4, 0.3, 0.9, 0.9]])
    boxes = corners * torch.tensor([width, height, width, height])
    target = {"boxes": boxes, "labels": torch.ones(BOXES, dtype=torch.int64)}
    heads = getattr(model, "roi_heads", None)
    if getattr(heads, "mask_predictor", None):
        target["masks"] = torch.zeros(BOXES, height, width, dtype=torch.uint8)
        for mask, (left, top, right, bottom) in zip(target["masks"], boxes.int().tolist()):
            mask[top:bottom, left:right] = 1
    if getattr(heads, "keypoint_predictor", None):
        count = heads.keypoint_predictor.out_channels  # type: ignore[union-attr]
        centres = torch.cat(((boxes[:, :2] + boxes[:, 2:]) / 2, torch.ones(BOXES, 1)), 1)
        target["keypoints"] = centres[:, None].repeat(1, count, 1)
    targets = [{key: value.to(images.device) for key, value in target.items()} for _ in images]
    note = f"the detector trains against {BOXES} made-up boxes in each image"
    return Call((images,), {"targets": targets}, [note])
