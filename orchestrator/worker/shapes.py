"""The sizes of the built-in transformers."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    layers: int
    hidden_size: int
    heads: int
    kv_heads: int
    intermediate_size: int
    vocab_size: int


# Its 30,522 words are padded to a multiple of 64, as tensor cores need and training scripts do.
BERT_BASE = Size(12, 768, 12, 12, 3072, 30528)
DECODERS = {
    "decoder_tiny": Size(2, 128, 4, 2, 352, 2048),
    "decoder_125m": Size(12, 768, 12, 4, 2048, 32000),
    "decoder_500m": Size(8, 2048, 16, 4, 5632, 32000),
    "decoder_1b": Size(22, 2048, 32, 4, 5632, 32000),
    "decoder_3b": Size(28, 3072, 24, 8, 8192, 128256),
    "decoder_7b": Size(32, 4096, 32, 32, 11008, 32000),
    "decoder_8b": Size(32, 4096, 32, 8, 14336, 128256),
    "decoder_70b": Size(80, 8192, 64, 8, 28672, 128256),
}
