"""Replace this with your model. It may import your other files, and they come along."""

import timm
import torch


def build(name: str) -> torch.nn.Module:
    # To bring your own batch, loss, optimizer or step, return a dict instead:
    # {"model": model, "batch": lambda size: ..., "loss": lambda outputs, batch: ...}
    return timm.create_model(name, pretrained=False)
