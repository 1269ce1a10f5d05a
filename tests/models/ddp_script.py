"""A script as it is written for torchrun."""

import os

import torch
from torch import distributed

distributed.init_process_group("gloo")
assert int(os.environ["LOCAL_RANK"]) < int(os.environ["LOCAL_WORLD_SIZE"])
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 4))
model(torch.randn(2, 8)).sum().backward()
total = torch.tensor([distributed.get_rank() + 1.0])
distributed.all_reduce(total)
if distributed.get_rank() == 0:
    print(f"sum of ranks: {total.item()}", flush=True)
distributed.destroy_process_group()
# Gloo's threads outlive that call. One that frees a tensor while Python shuts down aborts the rank.
os._exit(0)
