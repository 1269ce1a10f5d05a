"""Replace this with your script. It needs to know nothing of orchestrate."""

import argparse
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int, default=64)
batch = parser.parse_args().batch

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Sequential(torch.nn.Linear(1024, 1024), torch.nn.Linear(1024, 10)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
inputs, labels = torch.randn(batch, 1024, device=device), torch.randint(10, (batch,), device=device)

# The first round warms up.
for _ in range(2):
    started = time.perf_counter()
    for _ in range(200):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        loss.backward()
        optimizer.step()
    loss.item()  # waits for the device
    print(f"{200 * batch / (time.perf_counter() - started):.1f} samples/s")
