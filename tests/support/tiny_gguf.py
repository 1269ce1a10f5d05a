"""Writes a small Llama with random weights, for llama.cpp."""

import gguf
import numpy as np

from orchestrator.worker.serving.prompts import WORDS


def write(path, width=64, layers=2):
    """Its vocabulary has the bytes, and the words of our texts with all their beginnings."""
    pieces = sorted({f"\u2581{word}"[:end] for word in WORDS for end in range(1, 6)})
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    writer, draw = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3, *[6] * 256, *[1] * len(pieces)])

    def random(rows, columns):
        return draw.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)

    head = random(len(tokens), width)
    head[:259] = 0  # a stray byte is no text, so it should not be chosen
    tensors = {"token_embd": random(len(tokens), width), "output": head}
    norms = ["output_norm"]
    for layer in range(layers):
        shapes = dict.fromkeys(("attn_q", "attn_k", "attn_v", "attn_output"), (width, width))
        shapes |= dict.fromkeys(("ffn_gate", "ffn_up"), (2 * width, width)) | {
            "ffn_down": (width, 2 * width)
        }
        tensors |= {f"blk.{layer}.{name}": random(*shape) for name, shape in shapes.items()}
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    for name, values in (tensors | dict.fromkeys(norms, np.ones(width, np.float32))).items():
        writer.add_tensor(f"{name}.weight", values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
