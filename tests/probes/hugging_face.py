"""Looks inside a Hugging Face model's decoding. Runs in PyTorch's environment."""

import site
from unittest import mock

import torch

from orchestrator.worker.torch_engine import cuda_graph
from orchestrator.worker.torch_engine.workload import TorchNetwork
from orchestrator.worker.workloads.network import NetworkRequest


def decoding(folder, layer):
    site.addsitedir(layer)
    with mock.patch.object(cuda_graph, "captured", lambda step: step):
        return [_decoding(folder, api) for api in ("eager", "cuda_graph")]


def _decoding(folder, api):
    """The cache's type and its length after each step, and the last one's error."""
    request = NetworkRequest(
        "decode", "torch", model=f"hf:{folder}", sequence_length=8, batch_size=3, api=api
    )
    workload, lengths = TorchNetwork(request), []
    for _ in range(3):
        workload.step()
        lengths.append(int(workload._last.past_key_values.get_seq_length()))
    prompt = workload._batch["input_ids"]
    prompt = prompt[:1].expand(3, -1) if api == "eager" else prompt
    whole = workload.model(torch.cat((prompt, workload._call.kwargs["input_ids"]), 1)).logits
    error = float((whole[:, -1] - workload._last.logits[:, 0]).abs().max())
    return type(workload._last.past_key_values).__name__, lengths, error
