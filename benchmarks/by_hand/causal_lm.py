"""A causal language model's training or decoding, timed by hand. It prints sequences/s.

Usage: python causal_lm.py FOLDER MODE BATCH LENGTH
"""

import sys

import torch
from loop import seconds_per_step
from transformers import AutoConfig, AutoModelForCausalLM

if __name__ == "__main__":
    folder, mode, batch, length = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
    config = AutoConfig.from_pretrained(folder)
    model = AutoModelForCausalLM.from_config(config).train(mode == "training")
    tokens = torch.randint(config.vocab_size, (batch, length))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

    def train() -> None:
        optimizer.zero_grad()
        model(tokens, labels=tokens, use_cache=False).loss.backward()
        optimizer.step()

    def decode() -> None:
        model(tokens[:, :1], past_key_values=cache)
        cache.crop(-1)

    if mode == "decode":
        torch.set_grad_enabled(False)
        cache = model(tokens).past_key_values
    print(batch / seconds_per_step(train if mode == "training" else decode, list, 1.5, 2))
