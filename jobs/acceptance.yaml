# Accepts a delivered cluster: every GPU alone, every node under long load, and every link.
name: acceptance
placement: each_device

# What you paid for. These values are an example: put in your order's.
expect:
  nodes: 4
  gpus_per_node: 8
  name: H100
  memory: 80 GB
  power_limit: 700 W
  pcie_width: 16
  # rdma: true
  # reference: known-good   # a run of this job; or give entries a min_throughput

defaults: {engine: torch, device: gpu}
benchmarks:
  # Each GPU's arithmetic, and its memory.
  - {model: bert_base, mode: training, dtype: amp, sequence_length: 512, batch_size: 16}
  - {model: decoder_1b, mode: decode, dtype: float16, sequence_length: 4096, batch_size: 64}

  # Power and cooling.
  - {model: decoder_1b, mode: prefill, dtype: float16, batch_size: 16, duration: 20m}

  # The links inside each node, and between each pair of nodes. RDMA needs libibverbs: use
  # --runtime process where the nodes have it, or an image whose base has it.
  - {model: all_reduce, device_count: all, nodes: [1, 2], message_size: [1 MiB, 32 MiB, 1 GiB]}
measure:
  heat_up: 3m
  repeats: 3
