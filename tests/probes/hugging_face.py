"""Looks inside a Hugging Face model's decoding. Runs in PyTorch's environment."""

import site

import torch

from orchestrator.worker.torch_engine.workload import TorchNetwork
from orchestrator.worker.workloads.network import NetworkRequest


def decoding(folder, layer):
    """The cache's length after each step, and how far the last is from reading all the text."""
    site.addsitedir(layer)
    request = NetworkRequest(
        "decode", "torch", model=f"hf:{folder}", sequence_length=8, batch_size=3
    )
    workload, lengths = TorchNetwork(request), []
    for _ in range(3):
        workload.step()
        lengths.append(workload._last.past_key_values.get_seq_length())
    prompt = workload._batch["input_ids"][:1].expand(3, -1)
    whole = workload.model(torch.cat((prompt, workload._call.kwargs["input_ids"]), 1)).logits
    return lengths, float((whole[:, -1] - workload._last.logits[:, 0]).abs().max())
