name: acceptance
placement: each_node
isolation: device
only:
  nodes: null
  labels: {}
  gpus: null
expect:
  nodes: [worker-1, worker-2, worker-3]
  gpus_per_node: null
  name: null
  memory: null
  power_limit: null
  pcie_width: null
  rdma: false
  reference: null
  margin: 0.05
files: []
defaults:
  model: ['delay.py:net']
  input: ['8']
benchmarks:
- args:
  - slow_on: [worker-2]
  min_throughput: 1000.0
- args:
  - ms: [4]
    fade: [0.05]
  duration: [3.0]
measure: {repeats: 2, max_repeats: 20, tolerance: 0.02, warmup: 2, steps: 15, sync: window,
  timeout: 600.0, budget: null, max_wait: 21600.0}
