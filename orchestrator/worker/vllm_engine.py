"""vLLM as an engine: the line that starts its server. The worker never imports it."""

from __future__ import annotations

import json
import shlex
import tempfile
from pathlib import Path

from . import gpus
from .request import Request
from .shapes import DECODERS

MODULES = ()
# A server adds a few tokens to a prompt, and a chat template a few dozen.
SPARE_TOKENS = 64
# Where nothing says how long the prompts are.
BUILT_IN_POSITIONS = 131_072


def variables(request: Request, threads: int) -> dict[str, str]:
    """Its ranks meet on loopback, and its node has fetched all that it needs."""
    ours = {"VLLM_HOST_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    return {name: request.env.get(name, value) for name, value in ours.items()}


def device_variables(request: Request) -> dict[str, str]:
    """Older releases take GPUs only by number."""
    numbers = gpus.numbers(request.gpus) if request.gpus else []
    if not numbers:
        return {}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, numbers))}


def model_folder(model: str) -> Path:
    """A built-in decoder is written out as the config of a Llama of its shape."""
    if model.startswith("hf:"):
        return Path(model[len("hf:") :])
    size, folder = DECODERS[model], Path(tempfile.mkdtemp(), model)
    config = {
        **{"architectures": ["LlamaForCausalLM"], "model_type": "llama"},
        **{"num_hidden_layers": size.layers, "hidden_size": size.hidden_size},
        **{"num_attention_heads": size.heads, "num_key_value_heads": size.kv_heads},
        **{"intermediate_size": size.intermediate_size, "vocab_size": size.vocab_size},
        **{"max_position_embeddings": BUILT_IN_POSITIONS, "tie_word_embeddings": False},
    }
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def has_tokenizer(folder: Path) -> bool:
    return any(folder.glob("tokenizer*")) or any(folder.glob("vocab.*"))


def command(request: Request, folder: Path, port: int, longest: int | None) -> list[str]:
    """`longest` is the most tokens in a request. The job's flags come last, and so prevail."""
    params = request.params
    words = ["vllm", "serve", str(folder), "--host", "127.0.0.1", "--port", str(port)]
    words += ["--no-enable-prefix-caching", "--disable-uvicorn-access-log"]
    # A model's own sampling settings would make its figure differ from that of its shape.
    words += ["--generation-config", "vllm", "--tensor-parallel-size", str(request.device_count)]
    if params["dtype"] == "float8":
        words += ["--dtype", "bfloat16", "--quantization", "fp8", "--kv-cache-dtype", "fp8"]
    else:
        words += ["--dtype", params["dtype"]]
    if longest:
        words += [
            "--max-model-len",
            str(min(longest + SPARE_TOKENS, max(longest, _positions(folder)))),
        ]
    if not params.get("pretrained"):
        words += ["--load-format", "dummy"]
    if not has_tokenizer(folder):
        words.append("--skip-tokenizer-init")
    if params.get("trust_remote_code"):
        words.append("--trust-remote-code")
    return words + shlex.split(params.get("flags") or "")


def config_of(folder: Path) -> dict[str, int]:
    """Of its text model."""
    config = json.loads((folder / "config.json").read_bytes())
    return dict(config.get("text_config") or config)


def _positions(folder: Path) -> int:
    return config_of(folder).get("max_position_embeddings") or BUILT_IN_POSITIONS
