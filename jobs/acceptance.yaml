# Accepts a delivered cluster: every GPU alone, every node under long load, and every link.
name: acceptance

# What you paid for. These values are an example: put in your order's.
expect:
  level: full   # or quick
  nodes: 4
  gpus_per_node: 8
  name: H100 SXM
  memory: 80 GB
  power_limit: 700 W
  pcie_width: 16
  # Each node's InfiniBand or RoCE ports. On plain Ethernet, remove both.
  adapters: 8
  port_rate: 400 Gb/s
  # Known cards have pass marks. For others, or instead, give entries a min_throughput, or:
  # reference: known-good   # a run of this job on good hardware

defaults: {device: gpu}
benchmarks:
  # Power and cooling, from cold. Each product is compared with the first, bit for bit.
  - {name: long load, mode: gemm, dtype: float16, duration: 20m}

  - {name: arithmetic, mode: gemm, dtype: [float16, best]}
  - {name: memory speed, mode: memory_bandwidth}
  - {name: memory patterns, mode: memory_test}

  # A link does not heat up, so a few steps warm it.
  - {name: host link, mode: host_transfer, measure: {warmup: 5}}
  - {name: GPU pairs, mode: peer_transfer, measure: {warmup: 5, repeats: 1}}
  - {name: inside nodes, mode: all_reduce, device_count: all, message_size: [32 MiB, 1 GiB],
     measure: {warmup: 20}}
  - {name: between nodes, mode: all_reduce, device_count: all, nodes: 2,
     message_size: [32 MiB, 1 GiB], measure: {warmup: 20}}
measure:
  repeats: 3
