"""Looks inside the torch engine. Runs in PyTorch's environment."""

import torch

from orchestrator.worker.shapes import DECODERS
from orchestrator.worker.torch_engine.models import load_model
from orchestrator.worker.torch_engine.transformers import Decoder
from orchestrator.worker.torch_engine.workload import TorchNetwork
from orchestrator.worker.workloads.network import NetworkRequest


def _request(model, **keys):
    return NetworkRequest("inference", "torch", keys, model=model, **keys)


def parameter_counts(names):
    """On the meta device, which holds shapes and no values."""
    with torch.device("meta"):
        made = {name: load_model(_request(name), "meta").model for name in names}
    return {name: sum(one.numel() for one in model.parameters()) for name, model in made.items()}


def vision_models():
    import torchvision

    return torchvision.models.list_models(torchvision.models)


def cache_error():
    """How far decoding with the cache is from reading the whole text again."""
    model, tokens = Decoder(9, DECODERS["decoder_tiny"]).eval(), torch.randint(2048, (3, 10))
    with torch.no_grad():
        whole = model(tokens).unflatten(0, (3, 10))
        cache = model.new_cache(3, 10, torch.float32)
        prefilled = model(tokens[:, :9], cache)
        decoded = model(tokens[:, 9:], cache, 9)
    return [float((got - whole[:, at]).abs().max()) for got, at in ((prefilled, 8), (decoded, 9))]


def convolution_inputs(dtypes):
    """What the first convolution really computes in, for each case."""
    found = {}
    for dtype in dtypes:
        request = _request(
            "resnet18_v1", input="3x32x32", batch_size=2, dtype=dtype, memory_layout="channels_last"
        )
        workload, seen = TorchNetwork(request), []
        workload.model.conv1.register_forward_hook(lambda _, __, out, seen=seen: seen.append(out))
        workload.step()
        found[dtype] = {
            "weights": str(workload.model.conv1.weight.dtype),
            "compute": str(seen[0].dtype),
            "channels_last": seen[0].is_contiguous(memory_format=torch.channels_last),
            "tf32": torch.backends.cudnn.allow_tf32 and torch.backends.cuda.matmul.allow_tf32,
        }
    return found
