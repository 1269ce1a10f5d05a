name: simulated-gpus
placement: each_device
isolation: device
only:
  nodes: null
  labels: {}
  gpus: null
expect: {nodes: null, gpus_per_node: 2, name: A100, memory: 80.0, power_limit: null,
  pcie_width: null, rdma: false, reference: null, margin: 0.05}
files: []
benchmarks:
- model: ['on_simulated_gpus.py:net']
  device: [gpu]
  batch_size: [10]
  input: ['8']
  dtype: [tf32]
  min_throughput: 300.0
measure: {repeats: 2, max_repeats: 20, tolerance: 0.02, warmup: 2, steps: 40, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
