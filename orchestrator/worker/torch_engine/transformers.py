"""A BERT-base encoder, and decoders in the style of Llama. Their weights are random."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import nn
from torch.nn import functional

from ..shapes import BERT_BASE, Size

MASKED_SHARE = 0.15
# BERT has 0.1. cuDNN's attention, the fastest from Hopper on, takes only multiples of 1/16.
ATTENTION_DROPOUT = 0.125
# Where neither the job nor the driver gives one.
DEFAULT_LENGTH = 128


def _heads(values: Any, size: int) -> Any:
    return values.unflatten(-1, (-1, size)).transpose(1, 2)


class _EncoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        hidden_size, self.head_size = size.hidden_size, size.hidden_size // size.heads
        self.qkv, self.out = (
            nn.Linear(hidden_size, 3 * hidden_size),
            nn.Linear(hidden_size, hidden_size),
        )
        self.up, self.down = (
            nn.Linear(hidden_size, size.intermediate_size),
            nn.Linear(size.intermediate_size, hidden_size),
        )
        self.first_norm, self.second_norm = nn.LayerNorm(hidden_size), nn.LayerNorm(hidden_size)
        self.dropout = nn.Dropout(0.1)

    def forward(self, x: Any) -> Any:
        q, k, v = _heads(self.qkv(x), self.head_size).chunk(3, dim=1)
        dropout = ATTENTION_DROPOUT if self.training else 0.0
        attended = functional.scaled_dot_product_attention(q, k, v, dropout_p=dropout)
        x = self.first_norm(x + self.dropout(self.out(attended.transpose(1, 2).flatten(2))))
        return self.second_norm(x + self.dropout(self.down(functional.gelu(self.up(x)))))


class Encoder(nn.Module):
    """Inference gives each token's features. Training predicts 15% of the tokens."""

    def __init__(self, length: int) -> None:
        super().__init__()
        size = self.size = BERT_BASE
        hidden_size = size.hidden_size
        self.token_embeddings = nn.Embedding(size.vocab_size, hidden_size)
        self.position_embeddings, self.segment_embeddings = (
            nn.Embedding(max(512, length), hidden_size),
            nn.Embedding(2, hidden_size),
        )
        self.norm = nn.Sequential(nn.LayerNorm(hidden_size), nn.Dropout(0.1))
        self.layers = nn.Sequential(*(_EncoderLayer(size) for _ in range(size.layers)))
        self.head = nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.GELU(), nn.LayerNorm(hidden_size)
        )
        self.output_bias = nn.Parameter(torch.zeros(size.vocab_size))
        for table in (self.token_embeddings, self.position_embeddings, self.segment_embeddings):
            nn.init.normal_(table.weight, std=0.02)

    def forward(self, tokens: Any) -> Any:
        length = tokens.shape[1]
        x = (
            self.token_embeddings(tokens)
            + self.position_embeddings.weight[:length]
            + self.segment_embeddings.weight[0]
        )
        x = self.layers(self.norm(x))
        if not self.training:
            return x
        masked = x[:, : max(1, int(MASKED_SHARE * length))].flatten(0, 1)
        return functional.linear(self.head(masked), self.token_embeddings.weight, self.output_bias)


def _rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = x.chunk(2, dim=-1)
    return (x * cos + torch.cat((-second, first), dim=-1) * sin).to(x.dtype)


def _has_flash_attention() -> bool:
    return not torch.cuda.is_available() or torch.cuda.get_device_capability() >= (8, 0)


def _attend_to_cache(q: Any, keys: Any, values: Any) -> Any:
    """For one new token. Heads that share keys stand as rows, so any kernel reads those once."""
    rows = q.reshape(len(q), keys.shape[1], -1, q.shape[-1])
    return functional.scaled_dot_product_attention(rows, keys, values).reshape(q.shape)


class _DecoderLayer(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.has_flash_attention = _has_flash_attention()
        hidden_size, self.head_size = size.hidden_size, size.hidden_size // size.heads
        self.split = [size.heads, size.kv_heads, size.kv_heads]
        self.qkv = nn.Linear(hidden_size, sum(self.split) * self.head_size, bias=False)
        self.out = nn.Linear(hidden_size, hidden_size, bias=False)
        self.up = nn.Linear(hidden_size, 2 * size.intermediate_size, bias=False)
        self.down = nn.Linear(size.intermediate_size, hidden_size, bias=False)
        self.first_norm, self.second_norm = (
            nn.RMSNorm(hidden_size, 1e-5),
            nn.RMSNorm(hidden_size, 1e-5),
        )

    def forward(self, x: Any, cos: Any, sin: Any, cache: Any, start: int) -> Any:
        q, k, v = _heads(self.qkv(self.first_norm(x)), self.head_size).split(self.split, dim=1)
        q, k, end = _rotate(q, cos, sin), _rotate(k, cos, sin), start + x.shape[1]
        if cache is not None:
            keys, values = cache
            keys[:, :, start:end], values[:, :, start:end] = k, v
        if start:
            attended = _attend_to_cache(q, keys[:, :, :end], values[:, :, :end])
        else:
            attended = self._attend_causally(q, k, v)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        gate, value = self.up(self.second_norm(x)).chunk(2, dim=-1)
        return x + self.down(functional.silu(gate) * value)

    def _attend_causally(self, q: Any, k: Any, v: Any) -> Any:
        """Without flash attention, shared keys would fall back to a kernel that is not fused."""
        group = self.split[0] // self.split[1]
        if group > 1 and not (self.has_flash_attention and v.dtype != torch.float32):
            k, v, group = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1), 1
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=True, enable_gqa=group > 1
        )


class Decoder(nn.Module):
    """With a cache it scores the next token only; a `start` above 0 is for one new token.

    `adapt` gets each layer as it is made, and may shrink it before the next takes memory.
    """

    def __init__(
        self, length: int, size: Size, adapt: Callable[[Any], object] = lambda layer: None
    ) -> None:
        super().__init__()
        self.size, half = size, size.hidden_size // size.heads // 2
        self.token_embeddings = nn.Embedding(size.vocab_size, size.hidden_size)
        self.layers = nn.ModuleList()
        for _ in range(size.layers):
            self.layers.append(_DecoderLayer(size))
            adapt(self.layers[-1])
        self.norm = nn.RMSNorm(size.hidden_size, 1e-5)
        self.head = nn.Linear(size.hidden_size, size.vocab_size, bias=False)
        inv_freq = 10000 ** -(torch.arange(half, dtype=torch.float32) / half)
        angles = torch.outer(torch.arange(length + 1, dtype=torch.float32), inv_freq).repeat(1, 2)
        for name, table in (("cos", angles.cos()), ("sin", angles.sin())):
            self.register_buffer(name, table.to(self.head.weight.dtype), persistent=False)

    def new_cache(self, batch: int, length: int, dtype: Any) -> list[tuple[Any, Any]]:
        shape = (batch, self.size.kv_heads, length, self.size.hidden_size // self.size.heads)
        empty = self.head.weight.new_zeros
        return [(empty(shape, dtype=dtype), empty(shape, dtype=dtype)) for _ in self.layers]

    def forward(
        self, tokens: Any, cache: list[tuple[Any, Any]] | None = None, start: int = 0
    ) -> Any:
        x, positions = self.token_embeddings(tokens), slice(start, start + tokens.shape[1])
        for index, layer in enumerate(self.layers):
            x = layer(
                x, self.cos[positions], self.sin[positions], cache[index] if cache else None, start
            )
        return self.head(self.norm(x[:, -1] if cache else x.flatten(0, 1)))
